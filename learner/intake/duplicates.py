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
        self._by_source: defaultdict[tuple[int, int], deque[int]] = defaultdict(
            lambda: deque(maxlen=PER_WORKER)
        )

    def has(self, source: tuple[int, int], rollout: Rollout) -> bool:
        return (sequence := rollout.sequence) in self._saved or sequence in self._by_source[source]

    def add(self, source: tuple[int, int], rollout: Rollout) -> None:
        if (sequence := rollout.sequence) is not None:
            self._by_source[source].append(sequence)

    def to_save(self) -> list[int]:
        """The earlier ones stay, since their host may not have come back yet."""
        return [*self._saved, *itertools.chain(*self._by_source.values())][-MAX_SAVED:]
