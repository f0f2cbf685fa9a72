"""Turns episodes and updates into lines of metrics."""

import math
import time
from collections import Counter, deque

from a3c.learner.scores.board import Scoreboard
from a3c.learning.losses import Stats

MetricsLine = dict[str, float | None]
RUN_KEYS = {
    "steps", "seconds", "steps_per_s", "progress", "return_mean", "length_mean", "episodes", "dropped",
    "learner_busy", "workers", "updates", "learning_rate", "bad_messages", "eval_return", "eval_steps",
    "failed_episodes", "eval_failed_episodes", "teacher_return", "stage",
}  # fmt: skip
ALWAYS_REPORTED = ("entropy", "policy_loss", "value_loss", "total_loss", "lag_mean")


class Metrics:
    """Keeps sums of the updates' statistics. Each line is made from those, and from the scores."""

    def __init__(self, scores: Scoreboard, steps: int) -> None:
        self.dropped = 0
        self.busy_seconds = 0.0
        self.scores = scores
        self._sums: Stats = {}
        self._counts: Counter[str] = Counter()
        self._means: MetricsLine = dict.fromkeys(ALWAYS_REPORTED)  # kept through reports that saw no update
        self._marks = deque([(time.monotonic(), steps, 0.0)], 5)

    def add_updates(self, sums: Stats, count: int = 1) -> None:
        """Each of the sums is over `count` updates."""
        for name, value in sums.items():
            if name in RUN_KEYS:  # a rule's number must not pass for one of the run's
                name = f"rule/{name}"
            self._sums[name] = self._sums.get(name, 0.0) + value
            self._counts[name] += count

    def report(self, steps: int) -> MetricsLine:
        """Losses are means since the last report; rates span the last five, as rollouts come in bursts."""
        for name, total in self._sums.items():
            self._means[name] = total / self._counts[name] if math.isfinite(total) else None
        self._sums, self._counts = {}, Counter()
        now, (then, steps_then, busy_then) = time.monotonic(), self._marks[0]
        self._marks.append((now, steps, self.busy_seconds))
        return {
            "steps_per_s": (steps - steps_then) / (now - then),
            **self.scores.report(),
            **self._means,
            "dropped": self.dropped,
            "learner_busy": min(1.0, (self.busy_seconds - busy_then) / (now - then)),
            **self.scores.episodes.report_info(),
        }
