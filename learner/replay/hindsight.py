"""The replay of `--hindsight`. A step's row also holds the other goals that its worker has sent for it."""

import dataclasses

import numpy as np

from a3c.arrays import Array
from a3c.data.goals import ACHIEVED, DESIRED, GOALS_PER_STEP, Relabels
from a3c.data.rollout import Rollout
from a3c.learner.replay.file import ReplayFile
from a3c.learner.replay.store import ReplayStore, Transitions, sequences_of

MAX_REMEMBERED_ROLLOUTS = 2**16


class HindsightStore(ReplayStore):
    """Draws a step under its own goal or one of the others, each as often."""

    def __init__(self, file: ReplayFile) -> None:
        super().__init__(file)
        self._numbers: dict[int, Array] = {}  # of the rows of recent rollouts' steps, by "sequence"

    def add(self, rollout: Rollout) -> None:
        super().add(rollout)
        for relabels in rollout.relabels:
            self._relabel(relabels)

    def for_statistics(self, rollout: Rollout) -> list[Rollout]:
        """Achieved goals become desired ones, and may spread far wider than those that the env asks for."""
        observations = rollout.observations | {DESIRED: rollout.observations[ACHIEVED]}
        return [rollout, dataclasses.replace(rollout, observations=observations)]

    def _write(self, rollout: Rollout) -> Array:
        numbers = super()._write(rollout)
        self._numbers.update(zip(sequences_of(rollout), numbers.T, strict=True))
        while len(self._numbers) > MAX_REMEMBERED_ROLLOUTS:
            del self._numbers[next(iter(self._numbers))]
        return numbers

    def _free(self, places: Array) -> None:
        super()._free(places)
        self._rows["has_goals"][places] = False

    def _relabel(self, relabels: Relabels) -> None:
        """Passes over steps that never arrived here, or that the ring has overwritten since."""
        steps = zip(relabels.sequence.tolist(), relabels.time.tolist(), strict=True)
        numbers = np.array([self._number_of(sequence, time) for sequence, time in steps], np.int64)
        held = numbers >= max(0, self._file.cursor - self._capacity)
        places = numbers[held] % self._capacity
        self._rows["goals"][places] = relabels.goals[held]
        self._rows["goal_rewards"][places] = relabels.rewards[held]
        self._rows["goal_terminated"][places] = relabels.terminated[held]
        self._rows["has_goals"][places] = True  # last, so that a kill leaves no goal half written

    def _number_of(self, sequence: int, time: int) -> int:
        numbers = self._numbers.get(sequence, ())
        return int(numbers[time]) if time < len(numbers) else -1

    def _windows(
        self, first: Array, rng: np.random.Generator, gamma: float, length: int, clip: bool
    ) -> Transitions:
        drawn = super()._windows(first, rng, gamma, length, clip)
        choices = rng.integers(GOALS_PER_STEP + 1, size=len(first))
        changed = np.flatnonzero(self._rows["has_goals"][first] & (choices < GOALS_PER_STEP))
        rows, places, choices = self._rows, first[changed], choices[changed]
        # Their windows have one step, since the next step's reward is known only under other goals.
        for name, following in self._at(rows["next"][places] % self._capacity).items():
            drawn.next_observations[name][changed] = following
        for observations in (drawn.observations, drawn.next_observations):
            observations[DESIRED][changed] = rows["goals"][places, choices]
        rewards = rows["goal_rewards"][places, choices]
        drawn.rewards[changed] = np.clip(rewards, -1, 1) if clip else rewards
        # A step that really terminated has no next observation, whatever the goal.
        terminated = rows["terminated"][places] | rows["goal_terminated"][places, choices]
        drawn.discounts[changed] = gamma * ~terminated
        return drawn
