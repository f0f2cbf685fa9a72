"""Knows the rollouts that the learner has had. A worker repeats any that may have been lost on the way."""

import itertools
from collections import defaultdict, deque

from a3c.data.rollout import Rollout

PER_WORKER = 32  # more than a worker can ever send again
MAX_SAVED = 2**14


class TakenRollouts:
    """Each worker's latest, by their sequence. `saved` are those that the learner before this one had."""

    def __init__(self, saved: list[int]) -> None:
        self._saved = dict.fromkeys(saved)
        self._by_source: defaultdict[tuple[int, ...], deque[int]] = defaultdict(
            lambda: deque(maxlen=PER_WORKER)
        )

    def has(self, source: tuple[int, int], rollout: Rollout) -> bool:
        return (sequence := rollout.sequence) in self._saved or sequence in self._latest(source, rollout)

    def add(self, source: tuple[int, int], rollout: Rollout) -> None:
        if (sequence := rollout.sequence) is not None:
            self._latest(source, rollout).append(sequence)

    def to_save(self) -> list[int]:
        """The earlier ones stay, since their host may not have come back yet."""
        return [*self._saved, *itertools.chain(*self._by_source.values())][-MAX_SAVED:]

    def _latest(self, source: tuple[int, int], rollout: Rollout) -> deque[int]:
        """By task too, since a worker's journal for a rare task may hold a rollout from long ago."""
        task = int(rollout.columns["task"][0]) if "task" in rollout.columns else 0
        return self._by_source[*source, task]
