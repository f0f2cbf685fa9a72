"""Ordinary Gymnasium envs."""

import math
from collections.abc import Callable
from typing import Any

from a3c.arrays import Array
from a3c.data.observations import is_finite
from a3c.journal.step import MAX_REWARD, End
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.envs.recovery import BAD_OBSERVATION
from a3c.workers.envs.results import StepResult, read_reset, read_step


class PlainAdapter(EnvAdapter):
    """Steps separate envs one after another, and resets each as its episode ends."""

    def step(self, actions: Array) -> list[int]:
        return self._step_each([one.env.step for one in self.pool.instances], self.decoder.each(actions))

    def step_alone(self, action: int | Array, row: Array) -> float | None:
        """`step` for a lone env, whose observation is `row`.

        An uneventful step only returns its reward. After any other it returns None, and has filled `record`.
        """
        own = action if isinstance(action, int) else self.decoder.each(action[None])[0]
        result: StepResult | Exception
        try:
            result = read_step(self.pool.instances[0].env.step(own))
            observation, reward, terminated, truncated, info = result
            if not (terminated or truncated):
                self.buffer.write(0, observation, info)
            if info:
                self._warn_of_late_mask(info)
            if not (terminated or truncated) and abs(reward) < MAX_REWARD and is_finite(row):
                self.scores.add_alone(reward)
                self._vitals.ticks += 1
                self._vitals.steps += 1
                return reward
        except Exception as error:
            result = error
        # The env has stepped already, so the general path gets a stand-in that only repeats the result.
        self._step_each([_return_or_raise], [result])
        return None

    def _step_each(self, steps: list[Callable[[Any], Any]], actions: list[Any]) -> list[int]:
        finished: dict[int, dict[str, Any]] = {}
        raised: dict[int, Exception] = {}
        record, rewards, write, vitals = self.record, self._rewards, self.buffer.write, self._vitals
        lost_lives, stepped, ticks = [], record.stepped, vitals.ticks
        for i, action in enumerate(actions):
            try:
                observation, reward, terminated, truncated, info = read_step(steps[i](action))
                if not terminated:  # what an env shows as it terminates is never used, so it may be anything
                    write(i, observation, info)
                rewards[i] = reward
                if info:
                    self._warn_of_late_mask(info)
                    if self.on_info and not i:
                        self.on_info(info)
                if terminated or truncated:
                    record.end(i, End.TERMINATED if terminated else End.TRUNCATED)
                    finished[i] = info
                elif self._counts_lives and self.scores.lost_life(i, info.get("lives", 0)):
                    lost_lives.append(i)
            except Exception as error:
                raised[i] = error
                self.buffer.clear(i)
                self._fail(i)
            stepped.value = i + 1
            vitals.ticks = ticks + i + 1
        failed = [*raised, *self.pool.find_unusable(self.buffer.unusable(), record)]
        for i in failed:
            self._fail(i)
        self.scores.add(record.rewards)
        vitals.steps += self.count - len(failed)
        if not (finished or failed or lost_lives):
            return []
        for i in lost_lives:
            if i not in failed:
                record.end(i, End.TERMINATED)
        for i, info in finished.items():
            self.scores.finish(i, info)
        over = [*failed, *(i for i in finished if i not in failed)]
        self.is_spent = self.pool.is_due_for_rebuild(self.scores.finished)
        if not self.is_spent:
            self._start_next_episodes(over, raised)
        return over + lost_lives

    def _start_next_episodes(self, envs: list[int], raised: dict[int, Exception]) -> None:
        for i in envs:
            if i not in raised:
                try:
                    env = self.pool.instances[i].env
                    observation, info = read_reset(env.reset(), env.observation_space)
                    self.buffer.write(i, observation, info)
                    self.scores.begin(i, info.get("lives", -math.inf))
                except Exception as error:
                    raised[i] = error
                self._vitals.ticks += 1
        for i in sorted({*raised, *self.buffer.unusable()}):
            self._recover(i, raised.get(i) or ValueError(f"reset() gave {BAD_OBSERVATION}"))

    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        self.buffer.write(slot, observation, info)
        if slot in self.buffer.unusable():
            raise ValueError(f"reset() gave {BAD_OBSERVATION}")
        self.scores.begin(slot, info.get("lives", -math.inf))


def _return_or_raise(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result
