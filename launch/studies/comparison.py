"""`a3c compare`: each group's final score and its way to a target, and whether the seeds tell them apart."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.errors import UsageError, unknown
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.studies.estimates import interquartile_mean, interval, resampled
from a3c.launch.studies.groups import Group
from a3c.launch.tools.curves import Band, on_one_axis

MAX_NOTES_IN_AN_ERROR = 3
LEAST_SEEDS = 5  # with fewer, a bootstrap interval is far too narrow
CURVE_POINTS, CURVE_RESAMPLES = 200, 1000


@dataclass(frozen=True)
class RunScore:
    """One run's values of the metric, in its last stage if it has several."""

    steps: Array
    seconds: Array
    values: Array
    seed: object
    has_finished: bool

    def first_at(self, target: float) -> tuple[float, float]:
        """The steps and the seconds, which are infinite if it never got there."""
        if not (reached := np.flatnonzero(self.values >= target)).size:
            return math.inf, math.inf
        return float(self.steps[reached[0]]), float(self.seconds[reached[0]])


@dataclass(frozen=True)
class GroupScore:
    """The runs of one group that have a score, and their target if there is one."""

    label: str
    runs: list[RunScore]
    target: float | None
    left_out: int  # how many more have no score, such as those that never came to their last stage

    @property
    def finals(self) -> Array:
        return np.sort([run.values[-1] for run in self.runs])

    @property
    def iqm(self) -> float:
        return float(interquartile_mean(self.finals))

    def row(self) -> dict[str, Any]:
        """A run that never reached the target counts in the medians as if it took for ever."""
        row: dict[str, Any] = {"label": self.label, "runs": len(self.runs), "left_out": self.left_out}
        row["iqm"] = self.iqm
        row |= dict.fromkeys(("low", "high", "target", "reached", "steps_to_target", "seconds_to_target"))
        if len(self.runs) > 1:
            row["low"], row["high"] = map(float, interval(resampled(self.finals)))
        if self.target is not None:
            ways = [run.first_at(self.target) for run in self.runs] + [(math.inf, math.inf)] * self.left_out
            steps, seconds = zip(*ways, strict=True)
            row |= {"target": self.target, "reached": sum(map(math.isfinite, steps))}
            if math.isfinite(statistics.median(steps)):
                row |= {
                    "steps_to_target": statistics.median(steps),
                    "seconds_to_target": statistics.median(seconds),
                }
        return row

    def band(self, against: str) -> Band:
        x, ys = on_one_axis([np.array([getattr(run, against), run.values]) for run in self.runs])
        kept = np.unique(np.linspace(0, len(x) - 1, CURVE_POINTS).astype(int))
        x, ys = x[kept], ys[:, kept]
        low, high = interval(resampled(ys, count=CURVE_RESAMPLES))
        return Band(self.label, len(ys), x, interquartile_mean(ys), low, high, "95% interval")


def score(groups: Sequence[Group], metric: str, target: float | None) -> tuple[list[GroupScore], list[str]]:
    """The best group comes first. Also gives what a reader must know of the runs."""
    scores, notes, names = [], [], set[str]()
    for group in groups:
        runs = []
        for directory in group.runs:
            if run := _read_run(directory, metric, len(group.settings["stages"]), names):
                runs.append(run)
            else:
                where = " in its last stage" if group.settings["stages"] else ""
                notes.append(f"{directory.path} has no {metric}{where}, so it is not in the IQM.")
        if unfinished := sum(not run.has_finished for run in runs):
            notes.append(f"{group.label}: {unfinished} of its runs did not finish, and count as they stand.")
        if len({run.seed for run in runs}) < len(runs):
            notes.append(f"{group.label}: some of its runs share a seed, so its interval may be too narrow.")
        if runs:
            own = group.settings.get("target_return") if metric in ("return_mean", "eval_return") else None
            scores.append(
                GroupScore(group.label, runs, own if target is None else target, len(group.runs) - len(runs))
            )
    if names and metric not in names:
        raise unknown("metric", metric, names)
    if not scores:
        raise UsageError("\n".join([f"no run has a value of {metric} yet", *notes[:MAX_NOTES_IN_AN_ERROR]]))
    return sorted(scores, key=lambda group: -group.iqm), notes


def verdicts(scores: Sequence[GroupScore]) -> list[str]:
    """The highest against each of the others, by the interval of their difference."""
    best, *others = scores
    if not others:
        is_few = len(best.runs) < LEAST_SEEDS
        return [f"Too few seeds to tell how far it may be off: run at least {LEAST_SEEDS}."] if is_few else []
    lines = []
    for other in others:
        pair = f"[{best.label}] from [{other.label}]"
        low, high = interval(resampled(best.finals) - resampled(other.finals, seed=1))
        if min(len(best.runs), len(other.runs)) < LEAST_SEEDS:
            lines.append(f"Too few seeds to tell {pair}: run at least {LEAST_SEEDS} of each.")
        elif low == high == 0:
            lines.append(f"[{best.label}] and [{other.label}] score the same in every run.")
        elif low <= 0:
            lines.append(f"Too few seeds to tell {pair}: the difference may be from {low:.4g} to {high:.4g}.")
        else:
            lines.append(f"[{best.label}] is above [{other.label}], by {low:.4g} to {high:.4g}.")
    return lines


def _read_run(directory: RunDirectory, metric: str, stages: int, names: set[str]) -> RunScore | None:
    """Adds the keys that it meets to `names`."""
    prefix, points = "eval_" if metric.endswith("eval_return") else "", []
    for line in directory.read_metrics():
        names.update(line)
        if line.get(metric) is not None and line.get(f"{prefix}stage", 0) >= stages:
            points.append((line[f"{prefix}steps"], line["seconds"], line[metric]))
    if not points:
        return None
    steps, seconds, values = np.array(points, np.float64).T
    return RunScore(steps, seconds, values, directory.read_settings().get("seed"), directory.has_finished)
