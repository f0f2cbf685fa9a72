"""A metric of several runs, as curves. Runs that differ only in their seed form a band."""

import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.config import parsers
from a3c.errors import UsageError, printable, unknown
from a3c.launch.runs.run_directory import RunDirectory

IGNORED_SETTINGS = ("seed", "listen")
ARGUMENT_PREFIXES = {"env_args": "env", "eval_env_args": "eval_env"}
MAX_SETTINGS_IN_A_LABEL = 4


@dataclass(frozen=True)
class Band:
    """The mean and the range of runs that differ only in their seed, at each `x`."""

    label: str
    runs: int
    x: Array
    mean: Array
    low: Array
    high: Array


def gather(paths: Sequence[Path], metric: str, against: str) -> list[Band]:
    groups: dict[str, tuple[dict[str, Any], list[Array]]] = {}
    for directory in map(RunDirectory, paths):
        settings = _compared_settings(directory)
        _, curves = groups.setdefault(repr(sorted(settings.items())), (settings, []))
        curves.append(_curve(directory, metric, against))
    labels = _labels([settings for settings, _ in groups.values()])
    return [_band(label, curves) for label, (_, curves) in zip(labels, groups.values(), strict=True)]


def _compared_settings(directory: RunDirectory) -> dict[str, Any]:
    """Each env argument counts as a setting, so that a label names only those that differ."""
    settings = {k: v for k, v in directory.read_settings().items() if k not in IGNORED_SETTINGS}
    for name, prefix in ARGUMENT_PREFIXES.items():
        try:
            arguments = parsers.keywords(settings.pop(name, {}))
        except ValueError as error:
            raise UsageError(f"{directory.config}: {name}: {error}") from error
        settings |= {f"{prefix}.{key}": value for key, value in arguments.items()}
    return settings


def _curve(directory: RunDirectory, metric: str, against: str) -> Array:
    """A row of x and a row of y. Where lines share an x, the last one counts."""
    if (metric, against) == ("eval_return", "steps"):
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


def _band(label: str, curves: list[Array]) -> Band:
    """On the longest run's points, over the range that all the runs cover."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    x = np.unique(np.clip(max(curves, key=np.size)[0], first, last))
    ys = np.array([np.interp(x, *curve) for curve in curves])
    return Band(label, len(curves), x, ys.mean(axis=0), ys.min(axis=0), ys.max(axis=0))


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
    return [printable(", ".join(f"{name}={group.get(name)}" for name in differing)) for group in groups]


def _distinct(groups: list[dict[str, Any]], names: list[str]) -> int:
    return len({repr([group.get(name) for name in names]) for group in groups})
