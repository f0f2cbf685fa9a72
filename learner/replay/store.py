"""Keeps steps, and draws them at random.

Each observation has one row. A step is written on the row of the observation that it began from, and names
the row of the one that it led to. That row is always newer, so it outlasts the step as the ring wraps.
"""

from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.rollout import Rollout
from a3c.learner.replay.file import ReplayFile

MAX_OPEN_ENDS = 2**16


class Transitions(NamedTuple):
    """N windows of one step or more. Each one's target is `rewards + discounts * the next value`."""

    observations: Arrays
    actions: Array
    rewards: Array  # the discounted sum over the window
    discounts: Array  # gamma to the power of its length, or 0 after a termination
    next_observations: Arrays
    tasks: Array

    def replace_rows(self, rows: Array, others: "Transitions") -> None:
        for ours, theirs in zip(self._arrays(), others._arrays(), strict=True):
            ours[rows] = theirs

    def _arrays(self) -> list[Array]:
        observed = [*self.observations.values(), *self.next_observations.values()]
        return [*observed, self.actions, self.rewards, self.discounts, self.tasks]


class ReplayStore:
    """Writes rollouts to the ring, joining each to the one before it from the same env."""

    def __init__(self, file: ReplayFile) -> None:
        self._file, self._rows, self._capacity = file, file.rows, file.capacity
        self._observations = {name: self._rows["observation"][name] for name in _names(self._rows)}
        self.held = int(np.count_nonzero(self._rows["is_step"][: file.cursor]))
        # A rollout's last observation is the first of that env's next. Their rows, by its "sequence".
        self._open_ends: dict[int, int] = {}
        self._has_tasks = "task" in (self._rows.dtype.names or ())
        self.fading = np.zeros(2, np.int64)  # the numbers of the first and the end row of earlier stages

    def add(self, rollout: Rollout) -> None:
        length, envs = rollout.valid.shape
        if envs > 1 and 2 * (length + 1) * envs > self._capacity:  # it might overwrite its own start
            for half in rollout.split(2):
                self.add(half)
        else:
            self._write(rollout)

    def sample(
        self, count: int, rng: np.random.Generator, *, gamma: float, length: int = 1, clip: bool = False
    ) -> Transitions:
        """Windows of up to `length` steps. One ends early with its episode, or where the steps run out."""
        return self._windows(self._draw(count, rng), rng, gamma, length, clip)

    def begin_stage(self) -> None:
        """The steps so far are of another env. One of them drops out of the draws for each that is added."""
        self.fading[:] = self._oldest_drawn(), self._file.cursor

    def for_statistics(self, rollout: Rollout) -> list[Rollout]:
        """What the normaliser must measure, so that it fits all that `sample` may give of this rollout."""
        return [rollout]

    def _write(self, rollout: Rollout) -> Array:
        """Returns the number of each step's row as `[T, B]`, with -1 where there was no step."""
        length, envs = rollout.valid.shape
        valid, truncated = rollout.valid, rollout.truncated & rollout.valid
        goes_on = ~rollout.ends
        needed = np.zeros((length + 1, envs), bool)
        needed[:-1] |= valid
        needed[1:] |= goes_on
        numbers = np.full(needed.shape, -1)
        numbers[0] = self._take_open_ends(rollout, room=int(needed.sum() + truncated.sum()))
        new = needed & (numbers < 0)
        first = self._file.cursor
        first_final = first + int(new.sum())
        end = first_final + int(truncated.sum())
        numbers[new] = np.arange(first, first_final)

        following = np.where(goes_on, numbers[1:], numbers[:-1])  # after a termination, any row will do
        following.T[truncated.T] = np.arange(first_final, end)
        finals = valid.T[rollout.truncated.T]
        # In this order, a kill at any point leaves no step half written, and none that leads to a wrong row.
        places = np.arange(first, end) % self._capacity
        self._free(places)
        for name, stored in self._observations.items():
            stored[places] = np.concatenate(
                [rollout.observations[name][new], rollout.final_observations[name][finals]]
            )
        steps = numbers[:-1][valid] % self._capacity
        self._rows["action"][steps] = rollout.actions[valid]
        self._rows["reward"][steps] = rollout.rewards[valid]
        self._rows["terminated"][steps] = rollout.terminated[valid]
        if self._has_tasks:
            self._rows["task"][steps] = np.broadcast_to(rollout.tasks, valid.shape)[valid]
        self._rows["next"][steps] = following[valid]
        self._file.cursor = end
        self._rows["is_step"][steps] = True
        self.held += len(steps)
        self._keep_open_ends(rollout, numbers[-1])
        return np.where(valid, numbers[:-1], -1)

    def _free(self, places: Array) -> None:
        self.held -= int(np.count_nonzero(self._rows["is_step"][places]))
        self._rows["is_step"][places] = False

    def _windows(
        self, first: Array, rng: np.random.Generator, gamma: float, length: int, clip: bool
    ) -> Transitions:
        rows, last, count = self._rows, first, len(first)
        rewards, discounts = np.zeros(count, np.float32), np.ones(count, np.float32)
        is_open, following = np.ones(count, bool), first
        for _ in range(length):
            last = np.where(is_open, following, last)
            reward = np.clip(rows["reward"][last], -1, 1) if clip else rows["reward"][last]
            rewards += np.where(is_open, discounts * reward, 0)
            discounts[is_open] *= gamma
            terminated, following = rows["terminated"][last], rows["next"][last] % self._capacity
            discounts[terminated] = 0
            is_open &= ~terminated & rows["is_step"][following]
        tasks = rows["task"][first] if self._has_tasks else np.zeros(count, np.uint8)
        return Transitions(
            self._at(first), rows["action"][first], rewards, discounts, self._at(following), tasks
        )

    def _oldest_drawn(self) -> int:
        first, end = self.fading.tolist()
        if self._file.cursor < end:  # the file was lost, and has begun again
            self.fading[:] = first = end = 0
        return int(min(first + self._file.cursor - end, end))

    def _draw(self, count: int, rng: np.random.Generator) -> Array:
        """Evenly among the steps. Rows that hold only an observation are passed over."""
        assert self.held, "the replay is empty"
        oldest, places = self._oldest_drawn(), np.zeros(0, np.int64)
        if (used := self._file.cursor - oldest) >= self._capacity:
            oldest, used = 0, self._capacity
        while len(places) < count:
            drawn = rng.integers(oldest, oldest + used, size=count + count // 4) % self._capacity
            places = np.concatenate([places, drawn[self._rows["is_step"][drawn]]])
        return places[:count]

    def _at(self, places: Array) -> Arrays:
        return {name: stored[places] for name, stored in self._observations.items()}

    def _take_open_ends(self, rollout: Rollout, room: int) -> list[int]:
        """Each env's first row, or -1 if it is not stored, or if `room` more rows would overwrite it."""
        oldest = max(0, self._file.cursor + room - self._capacity)
        rows = [self._open_ends.pop(sequence, -1) for sequence in sequences_of(rollout)]
        return [row if row >= oldest else -1 for row in rows]

    def _keep_open_ends(self, rollout: Rollout, rows: Array) -> None:
        for sequence, row in zip(sequences_of(rollout), rows.tolist(), strict=True):
            if sequence >= 0 and row >= 0:
                self._open_ends[sequence + 1] = row
        while len(self._open_ends) > MAX_OPEN_ENDS:  # the oldest are those of workers that have gone
            del self._open_ends[next(iter(self._open_ends))]


def sequences_of(rollout: Rollout) -> list[int]:
    if "sequence" in rollout.columns:
        return list(rollout.columns["sequence"].tolist())
    return [-1] * len(rollout.state)


def _names(rows: Array) -> tuple[str, ...]:
    return rows.dtype["observation"].names or ()
