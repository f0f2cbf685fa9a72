"""Progress and status as people read them: a live view on a terminal, plain lines anywhere else."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

from a3c.launch.runs.status import ACTIVITIES, Status, bottleneck

log = logging.getLogger(__name__)
BAR_WIDTH = 30


@contextlib.contextmanager
def progress_view(*, live: bool) -> Iterator[Callable[[Status], None]]:
    """Plain lines always go to the log. They come at every report at first, then every ten seconds."""
    live, shown, due = live and sys.stdout.isatty(), 0, 0.0

    def plain(status: Status) -> None:
        nonlocal shown, due
        if (seconds := status["metrics"]["seconds"]) >= due or shown < 10:
            shown, due = shown + 1, seconds + 10
            log.log(logging.DEBUG if live else logging.INFO, "%s", progress_line(status))

    if not live:
        yield plain
        return
    from rich.live import Live
    from rich.text import Text

    with Live(Text("waiting for the first steps"), auto_refresh=False) as view:

        def both(status: Status) -> None:
            plain(status)
            with contextlib.suppress(OSError):  # the terminal has gone, but the run must still be saved
                view.update(Text(progress_panel(status), no_wrap=True), refresh=True)

        yield both


def progress_line(status: Status) -> str:
    m = status["metrics"]
    losses = " ".join(f"{name} {figure(m[f'{name}_loss'])}" for name in ("policy", "value", "total"))
    parts = [
        f"{m['progress']:4.0%} step {_steps(status)}",
        duration(m["seconds"]),
        f"{figure(m['steps_per_s'])} steps/s",
        f"return {figure(m['return_mean'])}",
        f"lr {m['learning_rate']:.1e}",
        f"entropy {figure(m['entropy'])}",
        f"loss: {losses}",
        f"lag {figure(m['lag_mean'])}",
        f"workers {m['workers']}",
    ]
    return " | ".join(parts)


def progress_panel(status: Status) -> str:
    m = status["metrics"]
    filled = round(BAR_WIDTH * m["progress"])
    left = duration(m["seconds"] * (1 / m["progress"] - 1)) if m["progress"] else "-"
    cells = {
        "return": figure(m["return_mean"]),
        "steps": _steps(status),
        "steps/s": figure(m["steps_per_s"]),
        "entropy": figure(m["entropy"]),
        "episodes": f"{m['episodes']:,}",
        "workers": str(m["workers"]),
        "loss": figure(m["total_loss"]),
        "lr": f"{m['learning_rate']:.1e}",
        "lag": figure(m["lag_mean"]),
    }
    texts = [f"{name:<9}{value:<17}" for name, value in cells.items()]
    bar = "█" * filled + "░" * (BAR_WIDTH - filled)
    bar += f" {m['progress']:4.0%}  {duration(m['seconds'])} elapsed, {left} left"
    return "\n".join([bar, *("".join(texts[i : i + 3]).rstrip() for i in range(0, 9, 3)), _shares(status)])


def status_text(status: Status) -> str:
    lines = [
        f"state: {status['state']}" + (f", listening on {status['address']}" if status.get("address") else "")
    ]
    if not status["metrics"]:
        return "\n".join([*lines, "no steps yet"])
    header = ("steps/s", "lag", "drops", "restarts", "lost", "sim", "infer", "learn", "wait")
    lines += [progress_panel(status), f"bottleneck: {bottleneck(status)}", "", _row("host / worker", header)]
    for host in status["hosts"]:
        lines += [host["name"]] if len(host["name"]) > 17 else []
        lines.append(_row(host["name"] if len(host["name"]) <= 17 else "", _cells(host)))
        for worker in host["workers"]:
            lines.append(_row(f"  {worker['index']}", _cells(worker)))
            lines += [f"    last error: {worker['last_error']}"] if worker["last_error"] else []
    return "\n".join(lines)


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return format(value, ",.0f" if 1000 <= abs(value) < 1e9 else ".4g" if abs(value) >= 100 else ".3g")


def duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{second:02d}"


def _steps(status: Status) -> str:
    """With a slow simulator, rollouts take minutes: show the steps that are still in them."""
    steps, unsent = status["metrics"]["steps"], status["unsent_steps"]
    return f"{steps:,}+{unsent}" if unsent > 0.05 * steps else f"{steps:,}"


def _shares(status: Status) -> str:
    shares = "  ".join(f"{name} {status['time_shares'][name]:.0%}" for name in ACTIVITIES)
    return f"{shares}  | learner {status['metrics']['learner_busy']:.0%}"


def _cells(part: Status) -> list[Any]:
    counts = [
        figure(part["steps_per_s"]),
        figure(part["lag"]),
        part["drops"],
        part["restarts"],
        part["lost_episodes"],
    ]
    return [*counts, *(f"{part['time_shares'][name]:.0%}" for name in ACTIVITIES)]


def _row(name: str, cells: Any) -> str:
    return f"{name:<17}" + "".join(
        f"{cell:>{width}}" for cell, width in zip(cells, (9, 7, 7, 9, 6, 6, 6, 6, 6), strict=True)
    )
