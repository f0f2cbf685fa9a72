"""A metric of several runs, as curves. Runs that differ only in their seed form a band."""

import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.errors import UsageError, unknown
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.studies.groups import find_groups


@dataclass(frozen=True)
class Band:
    """The mean and the range of runs that differ only in their seed, at each `x`."""

    label: str
    runs: int
    x: Array
    mean: Array
    low: Array
    high: Array
    range_is: str = "min to max"


def gather(paths: Sequence[Path], metric: str, against: str) -> list[Band]:
    bands = []
    for group in find_groups(paths):
        x, ys = on_one_axis([read_curve(run, metric, against) for run in group.runs])
        bands.append(Band(group.label, len(ys), x, ys.mean(axis=0), ys.min(axis=0), ys.max(axis=0)))
    return bands


def read_curve(directory: RunDirectory, metric: str, against: str) -> Array:
    """A row of x and a row of y. Where lines share an x, the last one counts."""
    if metric.endswith("eval_return") and against == "steps":
        against = "eval_steps"
    names: dict[str, Any] = {}
    points = array.array("d")  # a list of a million points would take seven times the memory
    for line in directory.read_metrics():
        names |= line
        if line.get(metric) is not None:
            points.extend((line[against], line[metric]))
    if names and metric not in names:
        raise unknown(f"metric of {directory.path}", metric, names)
    if not points:
        raise UsageError(f"{directory.path} has no value of {metric} yet")
    newest_first = np.reshape(points, (-1, 2))[::-1]
    _, chosen = np.unique(newest_first[:, 0], return_index=True)
    return newest_first[chosen].T


def on_one_axis(curves: list[Array]) -> tuple[Array, Array]:
    """The longest run's x, over the range that all the runs cover, and a row of y for each run."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    x = np.unique(np.clip(max(curves, key=np.size)[0], first, last))
    return x, np.array([np.interp(x, *curve) for curve in curves])
