"""`a3c plot FILE.csv`: one episode of a trace, with a panel for each signal against the step."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.demonstrations.trace_table import TraceTable
from a3c.errors import UsageError, import_extra, printable, unknown
from a3c.launch.tools.plot import STYLE, WIDTH_INCHES, save

SIGNALS = ("observation", "action", "reward", "info")
MAX_PANELS, PANELS_PER_COLUMN, PANEL_INCHES = 48, 12, 1.1


def draw_episode(trace: Path, episode: int | None, wanted: Sequence[str], path: Path) -> None:
    try:
        episode, steps, signals = _read(TraceTable(trace), episode, wanted)
    except UsageError as error:
        raise UsageError(f"{trace}: {error}") from error
    columns = math.ceil(len(signals) / PANELS_PER_COLUMN)
    rows = math.ceil(len(signals) / columns)
    with import_extra("matplotlib", "plot").rc_context(STYLE):
        size = WIDTH_INCHES * columns, PANEL_INCHES * rows + 0.8
        figure = import_extra("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
        panels = list(figure.subplots(rows, columns, sharex=True, squeeze=False).T.flat)
        for axes, (name, values) in zip(panels, signals.items(), strict=False):
            axes.plot(steps, values, drawstyle="steps-post" if name.startswith("action") else "default")
            axes.set_title(printable(name), loc="left", fontsize="small")
            axes.grid(alpha=0.3)
        for axes in panels[len(signals) :]:
            axes.yaxis.set_visible(False)
        figure.supxlabel(f"step of episode {episode}", fontsize="medium")
        save(figure, path)


def _read(
    table: TraceTable, episode: int | None, wanted: Sequence[str]
) -> tuple[int, Array, dict[str, Array]]:
    episodes, steps = table.numbers(["episode", "step"]).T
    if episode is None:
        episode = int(episodes.min())
    rows = sorted(np.flatnonzero(episodes == episode), key=steps.__getitem__)
    if not rows:
        raise UsageError(
            f"it has no episode {episode}; they run from {episodes.min():g} to {episodes.max():g}"
        )
    signals = {}
    for group in wanted or SIGNALS:
        names = [name for name in table.names if name == group or name.startswith((f"{group}.", f"{group}["))]
        if wanted and not names:
            raise unknown("column", group, table.names)
        for name in names:
            try:
                signals[name] = table.numbers([name], blank=math.nan)[rows, 0]
            except UsageError:  # an info may be text
                if name == group or not name.startswith("info"):
                    raise
    if not 0 < len(signals) <= MAX_PANELS:
        raise UsageError(f"it has {len(signals)} such signals; choose 1 to {MAX_PANELS} with --metric")
    return episode, steps[rows], signals
