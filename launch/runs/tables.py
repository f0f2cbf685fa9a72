"""The live view of a run, and the text of `a3c status`."""

import contextlib
import io
from collections.abc import Callable, Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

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
from a3c.launch.runs.odd_hosts import odd_hosts
from a3c.launch.runs.status import ACTIVITIES, Status, bottleneck

BAR_WIDTH = 30
WORKER_COLUMNS = ("steps/s", "lag", "drops", "restarts", "lost", "MB", "sim", "infer", "learn", "wait")


@contextlib.contextmanager
def live_view() -> Iterator[Callable[[Status], None]]:
    # What is printed above the view is left to the terminal to wrap, so that a long command can be pasted.
    console = Console(soft_wrap=True)
    with Live(Text("waiting for the first steps"), console=console, auto_refresh=False) as view:

        def show(status: Status) -> None:
            with contextlib.suppress(OSError):  # the terminal has gone, but the run must still be saved
                view.update(_progress_panel(status), refresh=True)

        yield show


def status_text(status: Status) -> str:
    state = f"state: {status['state']}"
    if "silent_seconds" in status:
        state += f", but silent for {duration(status['silent_seconds'])}"
    if status.get("address") and status["state"] == "running":
        state += f", listening on {status['address']}"
    if not status["metrics"]:
        return f"{state}\nno steps yet\n{outlook(status)}".rstrip()
    text = io.StringIO()
    # Hosts choose their own names, and rich would read a name with brackets or colons as markup.
    console = Console(file=text, width=200, color_system=None, markup=False, emoji=False)
    console.print(_progress_panel(status), f"bottleneck: {bottleneck(status)}\n", _worker_table(status))
    errors = [
        f"last error of {host['name']} worker {worker['index']}: {worker['last_error']}"
        for host in status["hosts"]
        for worker in host["workers"]
        if worker["last_error"]
    ]
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    return "\n".join([state, *lines, *errors, *odd_hosts(status["hosts"])])


def _progress_panel(status: Status) -> Group:
    m = status["metrics"]
    filled = round(BAR_WIDTH * m["progress"])
    bar = "█" * filled + "░" * (BAR_WIDTH - filled)
    bar += f" {m['progress']:4.0%}  {duration(m['seconds'])} elapsed"
    # The values have a least width, so that the columns do not jump as they change.
    grid = Table.grid(
        *(Column(min_width=width, no_wrap=True) for width in (8, 16, 8, 16, 8, 0)), padding=(0, 1)
    )
    speed, rate = figure(m["steps_per_s"]), f"{m['learning_rate']:.1e}"
    failed = share(m["failed_episodes"]) if "failed_episodes" in m else "-"  # an older run's status has none
    grid.add_row("return", return_with_trend(status), "length", figure(m["length_mean"]), "failed", failed)
    grid.add_row("steps", step_count(status), "episodes", f"{m['episodes']:,}", "steps/s", speed)
    grid.add_row("entropy", figure(m["entropy"]), "loss", figure(m["total_loss"]), "lr", rate)
    grid.add_row("workers", str(m["workers"]), "lag", figure(m["lag_mean"]))
    shares = "  ".join(f"{name} {status['time_shares'][name]:.0%}" for name in ACTIVITIES)
    shares += f"  | learner {m['learner_busy']:.0%}"
    lines = [shares]
    if status["state"] == "running" and (ahead := outlook(status)):
        lines.insert(0, ahead)
    if study := study_summary(status):
        lines.append(" | ".join(study))
    if "replay_steps" in m:
        lines.append(f"replay: {replay_summary(status)}")
    return Group(Text(bar, no_wrap=True), grid, Text("\n".join(lines), no_wrap=True))


def _worker_table(status: Status) -> Table:
    columns = (Column(name, justify="right") for name in WORKER_COLUMNS)
    table = Table("host / worker", *columns, box=None, pad_edge=False)
    for host in status["hosts"]:
        table.add_row(host["name"], *_cells(host))
        for worker in host["workers"]:
            table.add_row(f"  {worker['index']}", *_cells(worker))
    return table


def _cells(part: Status) -> list[str]:
    rates = [figure(part[name]) for name in ("steps_per_s", "lag")]
    counts = [str(part[name]) for name in ("drops", "restarts", "lost_episodes")]
    memory = f"{part['memory'] / 1e6:,.0f}" if part.get("memory") else "-"
    return [*rates, *counts, memory, *(f"{part['time_shares'][name]:.0%}" for name in ACTIVITIES)]
