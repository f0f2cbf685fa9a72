"""Turns episodes and updates into lines of metrics."""

import math
import statistics
import time
from collections import Counter, deque
from collections.abc import Iterable

from a3c.data.rollout import Episode
from a3c.errors import printable
from a3c.learning.losses import Stats
from a3c.storage.checkpoint import Counters

MetricsLine = dict[str, float | None]
WINDOW = 100
MAX_INFO_SERIES = 64
RUN_KEYS = {
    "steps", "seconds", "steps_per_s", "progress", "return_mean", "length_mean", "episodes", "dropped",
    "learner_busy", "workers", "updates", "learning_rate", "bad_messages", "eval_return", "eval_steps",
}  # fmt: skip
ALWAYS_REPORTED = ("entropy", "policy_loss", "value_loss", "total_loss", "lag_mean")


class Metrics:
    """Keeps the recent episodes, and sums of the updates' statistics, from which each line is made."""

    def __init__(self, counters: Counters) -> None:
        self.dropped = 0
        self.busy_seconds = 0.0
        self._episodes = counters.episodes
        self._returns = deque(counters.recent_returns, WINDOW)
        self._lengths = deque(counters.recent_lengths, WINDOW)
        self._info: dict[str, deque[float]] = {}
        self._sums: Stats = {}
        self._counts: Counter[str] = Counter()
        self._means: MetricsLine = dict.fromkeys(ALWAYS_REPORTED)  # kept through reports that saw no update
        self._marks = deque([(time.monotonic(), counters.steps, 0.0)], 5)

    def add_episodes(self, episodes: Iterable[Episode], count: int) -> None:
        self._episodes = min(self._episodes + count, 2**62)
        for episode in episodes:
            self._returns.append(episode.score)
            self._lengths.append(episode.length)
            for key, value in episode.info.items():
                if key in self._info or len(self._info) < MAX_INFO_SERIES:
                    self._info.setdefault(key, deque(maxlen=WINDOW)).append(value)

    def add_updates(self, sums: Stats, count: int = 1) -> None:
        """Each of the sums is over `count` updates."""
        for name, value in sums.items():
            if name in RUN_KEYS:  # a rule's number must not pass for one of the run's
                name = f"rule/{name}"
            self._sums[name] = self._sums.get(name, 0.0) + value
            self._counts[name] += count

    def reached(self, target: float | None) -> bool:
        return target is not None and len(self._returns) == WINDOW and sum(self._returns) / WINDOW >= target

    def counters(self) -> Counters:
        return Counters(
            episodes=self._episodes, recent_returns=[*self._returns], recent_lengths=[*self._lengths]
        )

    def report(self, steps: int) -> MetricsLine:
        """Losses are means since the last report; rates span the last five, as rollouts come in bursts."""
        for name, total in self._sums.items():
            self._means[name] = total / self._counts[name] if math.isfinite(total) else None
        self._sums, self._counts = {}, Counter()
        now, (then, steps_then, busy_then) = time.monotonic(), self._marks[0]
        self._marks.append((now, steps, self.busy_seconds))
        return {
            "steps_per_s": (steps - steps_then) / (now - then),
            "return_mean": statistics.fmean(self._returns) if self._returns else None,
            "length_mean": statistics.fmean(self._lengths) if self._lengths else None,
            "episodes": self._episodes,
            **self._means,
            "dropped": self.dropped,
            "learner_busy": min(1.0, (self.busy_seconds - busy_then) / (now - then)),
            **{f"info/{printable(key)}": statistics.fmean(values) for key, values in self._info.items()},
        }
