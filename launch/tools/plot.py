"""`a3c plot`: writes bands of curves as a picture, with a panel for each metric, or as a table."""

import contextlib
import csv
import dataclasses
import math
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from a3c.errors import UsageError, import_extra, printable
from a3c.launch.tools.curves import Band

Panels = dict[str, list[Band]]  # by metric; each has the same groups of runs in the same order
STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
MAX_DRAWN_POINTS = 2000  # twice the picture's width in pixels
LEGEND_COLUMNS = 90
WIDTH_INCHES, PANEL_INCHES, LEGEND_LINE_INCHES = 7, 3.5, 0.18


@contextlib.contextmanager
def csv_output(name: str) -> Iterator[TextIO]:
    """The file that `--csv` names, or for `-` the standard output."""
    if name == "-":
        yield sys.stdout
        return
    try:
        with open(name, "w", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot write {name}: {error.strerror}") from error


def write_csv(panels: Panels, against: str, file: TextIO) -> None:
    """Each metric has three columns, which are blank in the rows where it has no value."""
    header = ["label", "runs", against]
    for metric in map(printable, panels):
        header += [metric, "min", "max"] if len(panels) == 1 else [metric, f"{metric} min", f"{metric} max"]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    for bands in zip(*panels.values(), strict=True):
        x = np.unique(np.concatenate([band.x for band in bands]))
        table = np.full((len(x), len(bands), 3), np.nan)
        for index, band in enumerate(bands):
            table[np.searchsorted(x, band.x), index] = np.column_stack([band.mean, band.low, band.high])
        for at, row in zip(x, table, strict=True):
            cells = ["" if math.isnan(number) else f"{number:.10g}" for number in (at, *row.flat)]
            writer.writerow([bands[0].label, bands[0].runs, *cells])


def draw(panels: Panels, against: str, path: Path) -> None:
    labels = [_legend_text(band) for band in next(iter(panels.values()))]
    height = PANEL_INCHES * len(panels) + LEGEND_LINE_INCHES * sum(label.count("\n") + 1 for label in labels)
    with import_extra("matplotlib", "plot").rc_context(STYLE):
        figure = import_extra("matplotlib.figure", "plot").Figure(
            figsize=(WIDTH_INCHES, height), layout="constrained"
        )
        column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (metric, bands) in zip(column, panels.items(), strict=True):
            _draw_panel(axes, metric, bands)
        bottom = column[-1]
        bottom.set(xlabel=against, xlim=(0, None))
        if against == "steps":
            bottom.xaxis.set_major_formatter(import_extra("matplotlib.ticker", "plot").EngFormatter(sep=""))
        figure.legend(bottom.lines, labels, loc="outside lower center", fontsize="small", frameon=False)
        save(figure, path)


def save(figure: Any, path: Path) -> None:
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot write {path}: {error}") from error


def _draw_panel(axes: Any, metric: str, bands: list[Band]) -> None:
    for band in map(_thinned, bands):
        [line] = axes.plot(band.x, band.mean, marker="." if len(band.x) < 3 else "")
        axes.fill_between(band.x, band.low, band.high, color=line.get_color(), alpha=0.2, lw=0)
    axes.set(ylabel=printable(metric))
    axes.grid(alpha=0.3)


def _legend_text(band: Band) -> str:
    text = f"{band.label} ({band.runs} runs, {band.range_is})" if band.runs > 1 else band.label
    return textwrap.fill(text, LEGEND_COLUMNS)


def _thinned(band: Band) -> Band:
    """Merges neighbouring points. The range keeps their extremes, so that a brief collapse still shows."""
    starts = np.arange(0, len(band.x), math.ceil(len(band.x) / MAX_DRAWN_POINTS))
    counts = np.diff(starts, append=len(band.x))
    return dataclasses.replace(
        band,
        x=np.add.reduceat(band.x, starts) / counts,
        mean=np.add.reduceat(band.mean, starts) / counts,
        low=np.minimum.reduceat(band.low, starts),
        high=np.maximum.reduceat(band.high, starts),
    )
