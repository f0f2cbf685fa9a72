"""Steps an env at random and notes every way in which it breaks Gymnasium's rules."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from a3c.arrays import Array
from a3c.auto.facts import EnvFacts, follow_from_actions
from a3c.data.actions import ActionDecoder
from a3c.data.goals import ACHIEVED, DESIRED, goal_leaf
from a3c.data.masks import NOTHING_LEGAL, leaves_nothing_legal, mask_is_late
from a3c.data.observations import ObservationBuffer
from a3c.data.spaces import MASK, Spaces
from a3c.journal.step import MAX_REWARD
from a3c.multiagent.choosing import random_policy
from a3c.workers.envs.instance import EnvInstance
from a3c.workers.envs.results import read_step, read_vector_step, resets_in_same_step
from a3c.workers.vitals import Phase, Vitals

ASSUMED_EPISODE_STEPS = 1000  # where none was seen to end
OUTSIDE = "an observation is outside its space"
ONE_STEP = "episodes last one step; if they should not, check the order of a step's values, and the reset"
OVERWRITTEN = (
    "each final observation equals the next episode's first; if the env reuses its array, return a copy"
)


@dataclass
class InspectionReport:
    """What an env turned out to be like, and what is wrong with it."""

    spaces: Spaces
    problems: dict[str, str] = field(default_factory=dict)  # the rule, and the first case that broke it
    notes: list[str] = field(default_factory=list)  # what is worth knowing, but does no harm
    step_seconds: list[float] = field(default_factory=list)
    reset_seconds: list[float] = field(default_factory=list)
    copies: int = 1  # that each call of a vector env steps
    episodes: int = 0
    has_terminated: bool = False
    returns: list[float] = field(default_factory=list)  # of those episodes
    cpu_share: float = 0.0  # of this process, while stepping; an external simulator leaves it near 0
    actions: list[Array] = field(default_factory=list)  # of each step, in the first env, as are `rewards`
    rewards: list[float] = field(default_factory=list)
    has_goals: bool = False  # whether `compute_reward` has given what each step paid

    def facts(self) -> EnvFacts:
        rewards, actions = np.array(self.rewards), np.array(self.actions)
        is_sparse = not self.has_terminated and follow_from_actions(rewards, actions)
        return EnvFacts(self.spaces, self._seconds_per_step(), self.has_goals, is_sparse)

    def _seconds_per_step(self) -> float | None:
        """The first step and reset count only if there is no other, since they often load something."""
        if not self.step_seconds:
            return None
        step = statistics.fmean(self.step_seconds[1:] or self.step_seconds)
        if len(self.reset_seconds) > 1:
            reset = sum(self.reset_seconds[1:]) / len(self.step_seconds)
        else:
            reset = self.reset_seconds[0] / ASSUMED_EPISODE_STEPS
        return (step + reset) / self.copies


@dataclass
class RepeatedObservations:
    """Notices when every episode's final observation equals the next one's first, beyond chance."""

    steps: int = 0
    same_steps: int = 0
    ends: int = 0
    same_ends: int = 0

    def note_step(self, *, is_same: bool) -> None:
        self.steps, self.same_steps = self.steps + 1, self.same_steps + is_same

    def note_end(self, *, is_same: bool) -> None:
        self.ends, self.same_ends = self.ends + 1, self.same_ends + is_same

    @property
    def is_suspicious(self) -> bool:
        chance = (self.same_steps + 1) / (self.steps + 1)
        return self.same_ends == self.ends and chance**self.ends < 1e-5


class Inspection:
    """Steps one instance directly, without an adapter, which would hide the failures that it looks for."""

    def __init__(self, instance: EnvInstance, seed: int, vitals: Vitals) -> None:
        self._instance, self._env, self._vitals = instance, instance.env, vitals
        began = time.perf_counter()
        observation, info = instance.reset(seed)
        self.findings = InspectionReport(instance.spaces(info), reset_seconds=[time.perf_counter() - began])
        self.findings.notes += instance.notes(self.findings.spaces)
        self._repeats = RepeatedObservations()
        self._same_step = instance.vectorized and resets_in_same_step(self._env)
        self._count = self._env.num_envs if instance.vectorized else 1
        self.findings.copies = self._count
        self._returns = np.zeros(self._count)
        self._buffer = ObservationBuffer(self.findings.spaces, self._count)
        self._rng = np.random.default_rng(seed)
        self._observe(observation, info)

    def steps(self, steps: int, seconds: float) -> Iterator[int]:
        """Takes up to that many, for up to that long. After each, it yields how many `findings` covers."""
        findings, decoder = self.findings, ActionDecoder(self.findings.spaces)
        policy = random_policy(findings.spaces)
        began, cpu_began = time.perf_counter(), time.process_time()
        while len(findings.step_seconds) < steps and time.perf_counter() - began < seconds:
            self._vitals.enter(Phase.SIMULATOR)
            actions = policy.step(self._buffer.arrays, None, self._rng).actions
            action = decoder.batched(actions) if self._instance.vectorized else decoder.each(actions)[0]
            before = time.perf_counter()
            result = self._env.step(action)
            findings.step_seconds.append(time.perf_counter() - before)
            findings.actions.append(actions[0])
            if ended := self._check_step(result):
                findings.episodes += ended
                self._reset()
            yield len(findings.step_seconds)
        findings.cpu_share = (time.process_time() - cpu_began) / (time.perf_counter() - began)
        if findings.episodes > 0.9 * self._count * len(findings.step_seconds) > 9:
            findings.notes.append(ONE_STEP)

    def _reset(self) -> None:
        if not self._instance.vectorized:
            before = time.perf_counter()
            observation, info = self._instance.reset()
            self.findings.reset_seconds.append(time.perf_counter() - before)
            self._observe(observation, info)

    def _check_step(self, result: Any) -> int:
        """Returns how many episodes it ended."""
        vectorized = self._instance.vectorized
        result = read_vector_step(result, self._count) if vectorized else read_step(result)
        observation, reward, terminated, truncated, info = result
        self._expect(
            np.all(np.abs(reward) < MAX_REWARD), "the reward is not finite, or is far too large", reward
        )
        if late := mask_is_late(self.findings.spaces, info):
            self._expect(False, late, info)
        if self.findings.has_goals or len(self.findings.step_seconds) == 1:
            self.findings.has_goals = self._pays_by_goal(observation, reward, info)
        if vectorized:
            self._check_final_observations(observation, np.logical_or(terminated, truncated), info)
        elif not terminated:
            self._observe(observation, info, is_acted_on=not truncated)
        self.findings.rewards.append(float(np.ravel(reward)[0]))
        self.findings.has_terminated |= bool(np.any(terminated))
        self._returns += reward
        ended = np.flatnonzero(np.logical_or(terminated, truncated))
        self.findings.returns += self._returns[ended].tolist()
        self._returns[ended] = 0
        return len(ended)

    def _pays_by_goal(self, observation: Any, reward: Any, info: dict[str, Any]) -> bool:
        try:
            goal_leaf(self.findings.spaces)
            arguments = observation[ACHIEVED], observation[DESIRED], info
            if self._env.has_wrapper_attr("compute_terminated"):
                bool(self._env.get_wrapper_attr("compute_terminated")(*arguments))
            return bool(np.isclose(self._env.get_wrapper_attr("compute_reward")(*arguments), reward))
        except Exception:  # whatever is missing or broken, the env is still fit to train without hindsight
            return False

    def _check_final_observations(self, observations: Any, ended: Array, info: dict[str, Any]) -> None:
        before = self._rows()
        self._observe(observations, info, is_acted_on=not ended.any())
        after = self._rows()
        for i in range(self._count):
            if not ended[i]:
                self._repeats.note_step(is_same=before[i] == after[i])
            elif self._same_step:
                final = ObservationBuffer(self.findings.spaces, 1)
                final.write(0, info["final_obs"][i], {})
                self._repeats.note_end(is_same=self._rows(final) == [after[i]])
        self._expect(not self._repeats.is_suspicious, OVERWRITTEN, info.get("final_obs"))

    def _rows(self, buffer: ObservationBuffer | None = None) -> list[bytes]:
        arrays = [(buffer or self._buffer).arrays[leaf.name] for leaf in self.findings.spaces.observations]
        return [b"".join(part.tobytes() for part in row) for row in zip(*arrays, strict=True)]

    def _observe(self, observation: Any, info: dict[str, Any], *, is_acted_on: bool = True) -> None:
        spaces, arrays = self.findings.spaces, self._buffer.arrays
        if self._instance.vectorized:
            self._buffer.write_all(observation, info)
        else:
            self._buffer.write(0, observation, info)
        if is_acted_on and MASK in arrays:
            self._expect(not leaves_nothing_legal(spaces, arrays[MASK]), NOTHING_LEGAL, arrays[MASK])
        is_inside = not self._buffer.unusable()
        for leaf in spaces.observations:
            space, given = leaf.pick(self._env.observation_space), leaf.pick(observation)
            if isinstance(space, Box):
                is_inside = is_inside and is_within(space, arrays[leaf.name])
                note = f"{leaf.name} comes as {np.asarray(given).dtype}, and is converted to {leaf.dtype}"
                if np.asarray(given).dtype != leaf.dtype and note not in self.findings.notes:
                    self.findings.notes.append(note)
        self._expect(is_inside, OUTSIDE, observation)

    def _expect(self, holds: object, rule: str, case: object) -> None:
        if not holds and rule not in self.findings.problems:
            where = f"at step {len(self.findings.step_seconds)}"
            self.findings.problems[rule] = f"{where}: {' '.join(repr(case).split())[:200]}"


def is_within(space: Box, values: Array) -> bool:
    values = values.reshape(space.shape)
    return bool(((space.low <= values) & (values <= space.high)).all())
