"""Progress as people read it: a live view on a terminal, plain lines anywhere else."""

import contextlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator

from a3c.launch.runs.figures import (
    duration,
    figure,
    outlook,
    replay_summary,
    return_with_trend,
    share,
    step_count,
    study_summary,
)
from a3c.launch.runs.status import Status

log = logging.getLogger(__name__)
LINE_SECONDS = 3.0


class ProgressLines:
    """Logs a line for every report at first, then one every few seconds, and one for the last."""

    def __init__(self, level: int) -> None:
        self._level = level
        self._shown, self._due = 0, 0.0
        self._unshown: Status | None = None

    def show(self, status: Status) -> None:
        self._unshown = status
        if status["metrics"]["seconds"] >= self._due or self._shown < 10:
            self.flush()

    def flush(self) -> None:
        if status := self._unshown:
            log.log(self._level, "%s", progress_line(status))
            self._shown, self._due = self._shown + 1, status["metrics"]["seconds"] + LINE_SECONDS
            self._unshown = None


@contextlib.contextmanager
def progress_view(*, live: bool) -> Iterator[Callable[[Status], None]]:
    """Plain lines always go to the log, and to the terminal too unless it has the live view."""
    # The live view takes over the terminal, which runs in several threads could not share.
    live = live and sys.stdout.isatty() and threading.current_thread() is threading.main_thread()
    lines = ProgressLines(logging.DEBUG if live else logging.INFO)
    if live:
        from a3c.launch.runs.tables import live_view  # rich is slow to import, so only for a terminal

        with live_view() as show:

            def both(status: Status) -> None:
                lines.show(status)
                show(status)

            yield both
    else:
        yield lines.show
    lines.flush()


def progress_line(status: Status) -> str:
    m = status["metrics"]
    losses = " ".join(f"{name} {figure(m[f'{name}_loss'])}" for name in ("policy", "value", "total"))
    parts = [
        f"{m['progress']:4.0%} step {step_count(status)}",
        duration(m["seconds"]),
        f"return {return_with_trend(status)}",
        *study_summary(status),
        f"length {figure(m['length_mean'])}",
        f"failed {share(m['failed_episodes'])}",
        f"{figure(m['steps_per_s'])} steps/s",
        outlook(status),
        f"lr {m['learning_rate']:.1e}",
        f"entropy {figure(m['entropy'])}",
        f"loss: {losses}",
        f"lag {figure(m['lag_mean'])}",
        f"workers {m['workers']}",
    ]
    if "replay_steps" in m:
        parts.append(f"replay {replay_summary(status)}")
    return " | ".join(filter(None, parts))
