"""The run's recent episodes: their means, how many failed, and whether they meet a target."""

import math
import statistics
from collections import deque
from collections.abc import Collection, Iterable

from a3c.data.rollout import Episode
from a3c.errors import printable
from a3c.storage.checkpoint import Counters

WINDOW = 100
HOST_WINDOW = 20
MAX_INFO_SERIES = 64


class RecentEpisodes:
    """Returns and lengths are those of finished episodes. One that failed counts only in `failed_share`."""

    def __init__(self, counters: Counters) -> None:
        self._go_on_from(counters)
        self.is_closed = False  # once set, episodes are counted, but change no mean

    def clear(self) -> None:
        """For a new stage. Only the count goes on."""
        self._go_on_from(Counters(episodes=self._count))

    def _go_on_from(self, counters: Counters) -> None:
        self._count, self._first_return = counters.episodes, counters.first_return
        self._returns = deque(counters.recent_returns, WINDOW)
        self._lengths = deque(counters.recent_lengths, WINDOW)
        self._failures = deque(counters.recent_failures, WINDOW)
        self._info: dict[str, deque[float]] = {}

    def add(self, episodes: Collection[Episode], finished: int) -> None:
        self._count = min(self._count + finished, 2**62)
        if self.is_closed:
            return
        for episode in episodes:
            self._failures.append(episode.failed)
            if episode.failed:
                continue
            if len(self._returns) < WINDOW:
                self._first_return = statistics.fmean([*self._returns, episode.score])
            self._returns.append(episode.score)
            self._lengths.append(episode.length)
            for key, value in episode.info.items():
                if key in self._info or len(self._info) < MAX_INFO_SERIES:
                    self._info.setdefault(key, deque(maxlen=WINDOW)).append(value)

    @property
    def failed_share(self) -> float:
        return sum(self._failures) / max(1, len(self._failures))

    def survivors_reach(self, target: float) -> bool:
        return len(self._returns) == WINDOW and sum(self._returns) / WINDOW >= target

    def reach(self, target: float) -> bool:
        """The best episode counts as the second best, so that one absurd reward cannot end a run.

        A failed one falls short of the target by as much as the target or the mean is from 0.
        """
        if not self.survivors_reach(target):
            return False
        *others, _ = sorted(self._returns)
        mean, share = (sum(others) + others[-1]) / WINDOW, self.failed_share
        return mean >= target and (1 - share) * (mean - target) >= share * max(abs(target), abs(mean))

    def is_poor(self, target: float | None) -> bool:
        """Short of the target, or without one, not clearly better than the run's first episodes."""
        if not self._returns:
            return True
        mean = statistics.fmean(self._returns)
        if target is not None:
            return mean < target
        return self._first_return is not None and mean <= self._first_return + _noise(self._returns)

    def counters(self) -> Counters:
        return Counters(
            episodes=self._count,
            recent_returns=[*self._returns],
            recent_lengths=[*self._lengths],
            recent_failures=[*self._failures],
            first_return=self._first_return,
        )

    def report(self) -> dict[str, float | None]:
        return {
            "return_mean": statistics.fmean(self._returns) if self._returns else None,
            "length_mean": statistics.fmean(self._lengths) if self._lengths else None,
            "episodes": self._count,
            "failed_episodes": self.failed_share,
        }

    def report_info(self) -> dict[str, float]:
        return {f"info/{printable(key)}": statistics.fmean(values) for key, values in self._info.items()}


def hosts_agree(returns_by_host: Iterable[Collection[float]], target: float) -> bool:
    """Whether the target may be met even without the host that scores highest, whose env may be wrong."""
    ranked = sorted(filter(None, returns_by_host), key=statistics.fmean)
    rest = [score for returns in ranked[:-1] for score in returns]
    return not rest or statistics.fmean(rest) + _noise(rest) >= target


def _noise(returns: Collection[float]) -> float:
    """Two standard errors of their mean."""
    return 2 * statistics.pstdev(returns) / math.sqrt(len(returns))
