"""A native vector env, which holds several copies and resets them itself."""

import math
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.journal.step import End
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.envs.recovery import BAD_OBSERVATION
from a3c.workers.envs.results import read_vector_step, resets_in_same_step


class VectorAdapter(EnvAdapter):
    """Follows both of Gymnasium's ways of resetting a copy: in the step that ends it, or in the next."""

    _same_step: bool
    _resetting: list[int]  # the copies whose next step is only their reset
    _on_stand_in: list[int]  # those whose next action is chosen on a stand-in for an unusable observation

    def step(self, actions: Array) -> list[int]:
        try:
            self._step(actions)
        except Exception as error:
            for i in range(self.count):  # nothing says which copy's action it was
                self._fail(i)
            for i in (*self._resetting, *self._on_stand_in):
                self.record.end(i, End.NO_STEP)
            self.record.stepped.value = self.count
            self._recover(0, error)
        return list(np.flatnonzero(self.record.ends).tolist())

    def _step(self, actions: Array) -> None:
        env, record = self.pool.instances[0].env, self.record
        result = read_vector_step(env.step(self.decoder.batched(actions)), self.count)
        observations, record.rewards[:], terminated, truncated, info = result
        self._warn_of_late_mask(info)
        ended = np.flatnonzero(np.logical_or(terminated, truncated)).tolist()
        self.buffer.write_all(observations, info)
        last_info = info
        if self._same_step:  # those observations are already the next episodes'; the last ones are in info
            last_info = info.get("final_info", {})
            for i in ended:
                if not terminated[i]:
                    self.buffer.write(i, info["final_obs"][i], {})
        if self.on_info:
            self.on_info(_info_of(last_info if 0 in ended else info, 0))
        for i in ended:
            record.end(i, End.TERMINATED if terminated[i] else End.TRUNCATED)
        failed = self.pool.find_unusable(self.buffer.unusable(), record)
        if self._counts_lives and "lives" in info:
            for i, lives in enumerate(info["lives"].tolist()):
                if self.scores.lost_life(i, lives) and i not in ended:
                    record.end(i, End.TERMINATED)
        for i in failed:
            self._fail(i)
        no_step = {*self._resetting, *self._on_stand_in}
        for i in no_step:
            record.end(i, End.NO_STEP)
        self.scores.add(record.rewards)
        for i in ended:
            self.scores.finish(i, _info_of(last_info, i))

        self._start_next_episodes(ended, observations, info)
        # One copy cannot be reset alone. It goes on from a harmless observation, and that step is left out.
        self._on_stand_in = []
        if failed or ended:
            self._on_stand_in = self.buffer.unusable()
        for i in self._on_stand_in:
            self.buffer.clear(i)
        record.stepped.value = self.count
        self._vitals.ticks += 1
        self._vitals.steps += self.count - len(no_step.union(failed))
        if ended:
            self.is_spent = self.pool.is_due_for_rebuild(self.scores.finished)

    def _start_next_episodes(self, ended: list[int], observations: Any, info: dict[str, Any]) -> None:
        if self._same_step:
            started = ended
            if ended:
                self.buffer.write_all(observations, info)
        else:
            started, self._resetting = self._resetting, ended
        for i in started:
            self.scores.begin(i, _lives_of(info, i))

    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        self._same_step = resets_in_same_step(self.pool.instances[0].env)
        self._resetting, self._on_stand_in = [], []
        self.buffer.write_all(observation, info)
        if self.buffer.unusable():
            raise ValueError(f"reset() gave {BAD_OBSERVATION}")
        for i in range(self.count):
            self.scores.begin(i, _lives_of(info, i))


def _lives_of(info: dict[str, Any], i: int) -> Any:
    return info["lives"][i] if "lives" in info else -math.inf


def _info_of(info: dict[str, Any], i: int) -> dict[str, Any]:
    """One copy's part. Beside each key's array, `_key` says which copies gave a value."""
    arrays = {key: item for key, item in info.items() if isinstance(item, np.ndarray) and key[:1] != "_"}
    return {key: item[i] for key, item in arrays.items() if f"_{key}" not in info or info[f"_{key}"][i]}
