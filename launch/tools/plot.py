"""`a3c plot`: one metric of several runs. Runs that differ only in their seed form a band."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.errors import UsageError, import_extra, unknown
from a3c.launch.runs.run_directory import RunDirectory

IGNORED_SETTINGS = ("seed", "listen")
MAX_SETTINGS_IN_A_LABEL = 4


@dataclass(frozen=True)
class Band:
    """The curves of runs that differ only in their seed, at the same points."""

    label: str
    x: Array
    ys: Array  # a row per run


def gather(paths: Sequence[Path], metric: str, against: str) -> list[Band]:
    groups: dict[str, tuple[dict[str, Any], list[Array]]] = {}
    for directory in map(RunDirectory, paths):
        settings = {k: v for k, v in directory.read_settings().items() if k not in IGNORED_SETTINGS}
        groups.setdefault(repr(settings), (settings, []))[1].append(_curve(directory, metric, against))
    labels = _labels([settings for settings, _ in groups.values()])
    return [_band(label, curves) for label, (_, curves) in zip(labels, groups.values(), strict=True)]


def as_csv(bands: Sequence[Band], metric: str, against: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["label", "runs", against, metric, "min", "max"])
    for band in bands:
        for x, ys in zip(band.x, band.ys.T, strict=True):
            writer.writerow([band.label, len(ys), *(f"{n:.10g}" for n in (x, ys.mean(), ys.min(), ys.max()))])
    return text.getvalue()


def draw(bands: Sequence[Band], metric: str, against: str, path: Path) -> None:
    matplotlib = import_extra("matplotlib", "plot")
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = import_extra("matplotlib.figure", "plot").Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for band in bands:
            label = band.label
            if len(band.ys) > 1:
                label += f" ({len(band.ys)} runs, min to max)"
            [line] = axes.plot(
                band.x, band.ys.mean(axis=0), label=label, marker="." if len(band.x) < 3 else ""
            )
            axes.fill_between(
                band.x, band.ys.min(axis=0), band.ys.max(axis=0), color=line.get_color(), alpha=0.2, lw=0
            )
        axes.set(xlabel=against, ylabel=metric, xlim=(0, None))
        if against == "steps":
            axes.xaxis.set_major_formatter(import_extra("matplotlib.ticker", "plot").EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
        try:
            figure.savefig(path, dpi=130)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot write {path}: {error}") from error


def _curve(directory: RunDirectory, metric: str, against: str) -> Array:
    lines = directory.read_metrics()
    if lines and metric not in (names := {name: None for line in lines for name in line}):
        raise unknown(f"metric of {directory.path}", metric, names)
    against = "eval_steps" if (metric, against) == ("eval_return", "steps") else against
    points = {line[against]: line[metric] for line in lines if line.get(metric) is not None}
    if not points:
        raise UsageError(f"{directory.path} has no value of {metric} yet")
    return np.array(sorted(points.items()), float).T


def _band(label: str, curves: list[Array]) -> Band:
    """On the longest run's points, over the range that all the runs cover."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    x = np.unique(np.clip(max(curves, key=np.size)[0], first, last))
    return Band(label, x, np.array([np.interp(x, *curve) for curve in curves]))


def _labels(groups: list[dict[str, Any]]) -> list[str]:
    names = sorted(
        {name for group in groups for name in group}, key=lambda name: (name not in ("env", "algo"), name)
    )
    differing = [name for name in names if _distinct(groups, [name]) > 1]
    if not differing:
        differing = ["env", "algo"]
    if len(differing) > MAX_SETTINGS_IN_A_LABEL or "algo" in differing:
        # An algorithm brings its own defaults, so name only as many settings as tell the groups apart.
        needed: list[str] = []
        for name in differing:
            if _distinct(groups, [*needed, name]) > _distinct(groups, needed):
                needed.append(name)
        differing = needed or differing
    return [", ".join(f"{name}={group.get(name)}" for name in differing) for group in groups]


def _distinct(groups: list[dict[str, Any]], names: list[str]) -> int:
    return len({repr([group.get(name) for name in names]) for group in groups})
