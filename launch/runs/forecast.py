"""When a run's first update and its end are due, and what it waits for until then."""

import time
from collections import deque
from collections.abc import Sequence

from a3c.config.settings import Config
from a3c.learner.events import Report
from a3c.transport.protocol import Health

WINDOW_SECONDS = 600  # long enough to take in a slow simulator's resets
MARK_SECONDS = 1.0


class Forecast:
    """Goes by the rate at which envs have lately finished steps, whether or not those have been sent."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._marks: deque[tuple[float, int]] = deque()  # the time, and the steps that were finished by then
        self._steps_at_start: int | None = None

    def update(self, report: Report, workers: Sequence[Health]) -> dict[str, object]:
        """The entries for the status. An estimate is None while there is nothing to base it on."""
        config, metrics = self._config, report.metrics
        unsent = sum(worker.unsent_steps for worker in workers)
        steps = int(metrics["steps"] or 0) + unsent
        rate = self._rate(steps)
        limits = []
        if config.time_limit:
            limits.append(config.time_limit - (metrics["seconds"] or 0))
        if config.steps and rate:
            limits.append((config.steps - steps) / rate)
        missing = (
            None if report.steps_to_first_update is None else max(0, report.steps_to_first_update - unsent)
        )
        return {
            "waiting_for": _waiting_for(workers, missing),
            "first_update_in": missing / rate if missing is not None and rate else None,
            "end_in": max(0.0, min(limits)) if limits else None,
        }

    def _rate(self, steps: int) -> float | None:
        """From the first step on, since building the envs takes time only once."""
        if self._steps_at_start is None:
            self._steps_at_start = steps
        if steps == self._steps_at_start and not self._marks:
            return None
        now, marks = time.monotonic(), self._marks
        if not marks or now - marks[-1][0] >= MARK_SECONDS:
            marks.append((now, steps))
        while len(marks) > 2 and now - marks[0][0] > WINDOW_SECONDS:
            marks.popleft()
        then, steps_then = marks[0]
        return (steps - steps_then) / (now - then) if steps > steps_then else None


def _waiting_for(workers: Sequence[Health], missing: int | None) -> str | None:
    if not workers:
        return "workers to join"
    if all(worker.starting for worker in workers):
        return "the envs to start"
    if missing is None:
        return None
    return f"{missing:,} more steps" if missing else "the first update"
