"""A worker's envs, stepped together. Keeps each episode's score, and contains the envs' failures."""

import logging
import math
import numbers
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from a3c.arrays import Array, Arrays
from a3c.data.actions import ActionDecoder
from a3c.data.observations import ObservationBuffer
from a3c.data.rollout import Episode
from a3c.errors import UsageError
from a3c.transport.protocol import MAX_INFO_KEYS
from a3c.workers.envs.instance import EnvInstance, EnvSetup, draw_seed
from a3c.workers.vitals import Phase, Stop, Vitals

log = logging.getLogger(__name__)
MAX_REWARD = 1e30  # leaves room to sum rewards in float32
BAD_OBSERVATION = "an observation that is not finite or not in its space"


class End(Enum):
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    NO_STEP = "no transition took place"


class Ending(NamedTuple):
    env: int
    kind: End
    final_observation: Arrays | None = None  # of a truncation


class EnvAdapter(ABC):
    def __init__(
        self,
        setup: EnvSetup,
        instances: list[EnvInstance],
        first: int,
        rng: np.random.Generator,
        vitals: Vitals,
    ):
        self._setup, self._instances, self._first, self._rng, self._vitals = (
            setup,
            instances,
            first,
            rng,
            vitals,
        )
        self.count = int(instances[0].env.num_envs if instances[0].vectorized else len(instances))
        self.episodes: list[Episode] = []  # finished, for the caller to take
        self._scores, self._began, self._clock = np.zeros(self.count), [0] * self.count, 0
        self._lives = [-math.inf] * self.count
        self._counts_lives = setup.config.life_loss and setup.role == "training"
        observation, info = instances[0].reset(draw_seed(rng))
        self.spaces = instances[0].spaces(info)
        self.buffer = ObservationBuffer(self.spaces, self.count)
        self.decoder = ActionDecoder(self.spaces)
        self._begin(0, observation, info)
        for slot in range(1, len(instances)):
            self.restart(slot, draw_seed(rng))
        vitals.open_episodes = self.count

    @abstractmethod
    def step(self, actions: Array) -> tuple[list[float], list[Ending]]:
        """Afterwards `buffer` holds each env's next observation: after an end, a new episode's first."""

    @abstractmethod
    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        """Take the result of resetting an instance."""

    def restart(self, slot: int, seed: int | None = None) -> None:
        self._begin(slot, *self._instances[slot].reset(seed))
        self._vitals.ticks += 1

    def render(self) -> Any:
        """The first env's frame, or None if it draws none."""
        env = self._instances[0].env
        frame = env.render() if env.render_mode == "rgb_array" else None
        return frame[0] if frame is not None and self._instances[0].vectorized else frame

    def _rebuild(self, slot: int, error: Exception) -> None:
        """Replace an instance that raised. If that fails too, the supervisor replaces the whole worker."""
        if self._setup.config.serial or isinstance(error, UsageError):
            raise error
        log.error("env %d raised %r", self._first + slot, error, exc_info=error)
        self._vitals.record_failure()
        self._vitals.enter(Phase.CLOSING)
        self._instances.pop(slot).destroy(alone=not self._instances)
        self._vitals.enter(Phase.WAITING)
        if self._vitals.stopping:
            raise Stop
        time.sleep(self._vitals.back_off)
        self._vitals.enter(Phase.STARTING)
        seed = draw_seed(self._rng)
        self._instances.insert(slot, EnvInstance(self._setup, self._first + slot, self.count, seed))
        self.restart(slot, seed)
        self._vitals.enter(Phase.SIMULATOR)

    def _drop_unusable(self, rewards: list[float], terminated: Any) -> list[int]:
        """The envs that gave nonsense. What a terminated env shows is never used, so it may be anything."""
        causes = {i: BAD_OBSERVATION for i in self.buffer.unusable() if not terminated[i]}
        if not sum(map(abs, rewards)) < MAX_REWARD:
            causes |= {i: f"a reward of {r}" for i, r in enumerate(rewards) if not abs(r) < MAX_REWARD}
        for i, cause in causes.items():
            log.error("env %d gave %s; the step is dropped", self._first + i, cause)
            self._vitals.record_failure()
            rewards[i] = 0.0
        return list(causes)

    def _open_episode(self, i: int, lives: float) -> None:
        self._scores[i], self._began[i], self._lives[i] = 0.0, self._clock, lives

    def _close_episode(self, i: int, terminated: bool, info: dict[str, Any]) -> Ending:
        if not math.isnan(self._scores[i]):
            self.episodes.append(
                Episode(float(self._scores[i]), self._clock - self._began[i], _numbers(info))
            )
        return Ending(i, End.TERMINATED) if terminated else Ending(i, End.TRUNCATED, self.buffer.copy_of(i))

    def _lose_episode(self, i: int) -> Ending:
        self._vitals.lost_episodes += not math.isnan(self._scores[i])
        self._scores[i] = math.nan  # so that it is never reported
        return Ending(i, End.NO_STEP)

    def _lost_life(self, i: int, lives: float) -> bool:
        before, self._lives[i] = self._lives[i], lives
        return lives < before


class PlainAdapter(EnvAdapter):
    """Ordinary envs, stepped one by one."""

    def step(self, actions: Array) -> tuple[list[float], list[Ending]]:
        return self._advance([instance.env.step for instance in self._instances], self.decoder.each(actions))

    def step_alone(self, action: Any, row: Array) -> tuple[float, list[Ending]]:
        """`step` for a lone env, with a short cut where nothing happens. `row` is all of its buffer."""
        try:
            observation, reward, terminated, truncated, _ = result = self._instances[0].env.step(action)
            row[...], reward = observation, float(reward)
            sane = abs(reward) < MAX_REWARD and math.isfinite(np.vdot(row, row))
            if sane and not (terminated or truncated):
                self._scores[0] += reward
                self._clock += 1
                self._vitals.ticks += 1
                self._vitals.steps += 1
                return reward, []
            outcome = result
        except Exception as error:
            outcome = error
        [reward], endings = self._advance([_replay], [outcome])
        return reward, endings

    def _advance(
        self, steps: list[Callable[[Any], Any]], actions: list[Any]
    ) -> tuple[list[float], list[Ending]]:
        rewards, terminated = [0.0] * self.count, [False] * self.count
        finished: dict[int, dict[str, Any]] = {}
        raised: dict[int, Exception] = {}
        deaths, write, vitals = [], self.buffer.write, self._vitals
        for i, action in enumerate(actions):
            try:
                observation, reward, terminated[i], truncated, info = steps[i](action)
                write(i, observation, info)
                rewards[i] = float(reward)
                if terminated[i] or truncated:
                    finished[i] = info
                elif self._counts_lives and self._lost_life(i, info.get("lives", 0)):
                    deaths.append(i)
            except Exception as error:
                raised[i] = _explained(error)
                self.buffer.clear(i)
            vitals.ticks += 1
        failed = [*raised, *self._drop_unusable(rewards, terminated)]
        self._scores += rewards
        self._clock += 1
        vitals.steps += self.count - len(failed)
        if not (finished or failed or deaths):
            return rewards, []
        endings = [self._lose_episode(i) for i in failed]
        endings += [self._close_episode(i, terminated[i], finished[i]) for i in finished if i not in failed]
        self._start_next_episodes([ending.env for ending in endings], raised)
        return rewards, endings + [Ending(i, End.TERMINATED) for i in deaths if i not in failed]

    def _start_next_episodes(self, envs: list[int], raised: dict[int, Exception]) -> None:
        for i in envs:
            if i not in raised:
                try:
                    observation, info = self._instances[i].env.reset()
                    self.buffer.write(i, observation, info)
                    self._open_episode(i, info.get("lives", -math.inf))
                except Exception as error:
                    raised[i] = error
                self._vitals.ticks += 1
        for i in sorted({*raised, *self.buffer.unusable()}):
            self._rebuild(i, raised.get(i) or ValueError(f"reset() gave {BAD_OBSERVATION}"))

    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        self.buffer.check(observation, info)
        self.buffer.write(slot, observation, info)
        if slot in self.buffer.unusable():
            raise ValueError(f"reset() gave {BAD_OBSERVATION}")
        self._open_episode(slot, info.get("lives", -math.inf))


class VectorAdapter(EnvAdapter):
    """One natively vectorised env, in either autoreset mode."""

    _resetting: list[int]  # the copies whose next step is only their reset
    _on_stand_in: list[int]

    def step(self, actions: Array) -> tuple[list[float], list[Ending]]:
        try:
            return self._step(actions)
        except Exception as error:
            endings = [self._lose_episode(i) for i in range(self.count)]
            self._rebuild(0, error)
            return [0.0] * self.count, endings

    def _step(self, actions: Array) -> tuple[list[float], list[Ending]]:
        observations, raw, terminated, truncated, info = self._instances[0].env.step(
            self.decoder.batched(actions)
        )
        rewards = np.asarray(raw, float).tolist()
        ended = np.flatnonzero(np.logical_or(terminated, truncated)).tolist()
        self.buffer.write_all(observations, info)
        for i in ended if self._same_step else ():
            self.buffer.write(i, info["final_obs"][i], {})
        resetting, on_stand_in, garbled = (
            self._resetting,
            self._on_stand_in,
            self._drop_unusable(rewards, terminated),
        )
        self._scores += rewards
        self._clock += 1
        void = {*resetting, *on_stand_in, *garbled}
        endings = [self._lose_episode(i) if i in garbled else Ending(i, End.NO_STEP) for i in void]
        last_info = info.get("final_info", {}) if self._same_step else info
        closed = [self._close_episode(i, terminated[i], _info_of(last_info, i)) for i in ended]
        endings += [ending for ending in closed if ending.env not in void]
        if self._counts_lives and "lives" in info:
            deaths = [i for i, lives in enumerate(info["lives"].tolist()) if self._lost_life(i, lives)]
            endings += [Ending(i, End.TERMINATED) for i in deaths if i not in void and i not in ended]
        if ended and self._same_step:
            self.buffer.write_all(observations, info)
        for i in ended if self._same_step else resetting:
            self._open_episode(i, info["lives"][i] if "lives" in info else -math.inf)
        self._resetting = [] if self._same_step else ended
        # One copy cannot be reset alone, so it acts on a stand-in observation and that step is void too.
        self._on_stand_in = self.buffer.unusable() if garbled or ended else []
        for i in self._on_stand_in:
            self.buffer.clear(i)
        self._vitals.ticks += 1
        self._vitals.steps += self.count - len(void)
        return rewards, endings

    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        env = self._instances[0].env
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        if mode is AutoresetMode.DISABLED:
            raise UsageError(
                "a vector env must reset its copies itself; AutoresetMode.DISABLED is not supported"
            )
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._resetting, self._on_stand_in = [], []
        self.buffer.check(observation, info, (self.count,))
        self.buffer.write_all(observation, info)
        if self.buffer.unusable():
            raise ValueError(f"reset() gave {BAD_OBSERVATION}")
        for i in range(self.count):
            self._open_episode(i, info["lives"][i] if "lives" in info else -math.inf)


@contextmanager
def open_envs(
    setup: EnvSetup, count: int, first: int, rng: np.random.Generator, vitals: Vitals
) -> Iterator[EnvAdapter]:
    """`count` envs, numbered from `first`. Every one that was built gets closed."""
    instances: list[EnvInstance] = []
    try:
        while len(instances) < count and not (instances and instances[0].vectorized):
            vitals.enter(Phase.STARTING)
            instances.append(EnvInstance(setup, first + len(instances), count, draw_seed(rng)))
        kind = VectorAdapter if instances[0].vectorized else PlainAdapter
        yield kind(setup, instances, first, rng, vitals)
    finally:
        with ExitStack() as stack:
            stack.callback(vitals.enter, Phase.WAITING)
            for instance in instances:
                stack.callback(instance.close)
                stack.callback(vitals.enter, Phase.CLOSING)


def _replay(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _explained(error: Exception) -> Exception:
    if "values to unpack (expected 5, got 4)" in str(error):
        return UsageError("step() must return five values; this env follows the old gym API")
    return error


def _info_of(info: dict[str, Any], i: int) -> dict[str, Any]:
    arrays = {key: item for key, item in info.items() if isinstance(item, np.ndarray) and key[:1] != "_"}
    return {key: item[i] for key, item in arrays.items() if info.get(f"_{key}", np.ones(i + 1))[i]}


def _numbers(info: dict[str, Any]) -> dict[str, float]:
    found = {
        str(key)[:64]: float(item) for key, item in info.items() if isinstance(item, numbers.Real | np.bool_)
    }
    return dict([(key, item) for key, item in found.items() if abs(item) < MAX_REWARD][:MAX_INFO_KEYS])
