"""Plans a sweep. Its only record is its runs' directories, so the same command goes on where it stopped."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config import layers, presets
from a3c.config.command_line import as_flags, flag_of
from a3c.config.lookup import find_algorithm_if_installed
from a3c.config.settings import Config, all_settings
from a3c.errors import UsageError
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.studies import grid
from a3c.launch.studies.groups import BOOKKEEPING
from a3c.launch.training.plan import Plan, plan_resume, plan_start

LIMITS = ("steps", "time_limit", "target_return")
OF_THE_MACHINE = ("workers", "device")


@dataclass(frozen=True)
class SweepRun:
    """One seed of one point of the grid."""

    name: str  # its folder within the sweep's
    directory: RunDirectory
    config: Config
    words: list[str]  # the command that starts it, or goes on with it
    is_done: bool


def plan_sweep(
    folder: Path,
    settings: Mapping[str, Any],
    file: Path | None,
    axes: Sequence[grid.Axis],
    seeds: Sequence[int],
) -> list[SweepRun]:
    """Checks every run before any starts. Seed by seed, so that a sweep that is cut short is still even."""
    if "seed" in settings:
        raise UsageError("a sweep takes --seeds, not --seed")
    if RunDirectory(folder).holds_a_run:
        raise UsageError(f"{folder} holds a single run; give the sweep a --run-dir of its own")
    runs: dict[str, SweepRun] = {}
    warnings: dict[str, None] = {}
    for seed in seeds:
        for point in grid.points(axes, len(seeds)):
            own = layers.merge(settings, *point, {"seed": seed})
            plan = plan_start(own, None, file)
            name = str(Path(grid.folder_name(axes, plan.config), f"seed-{seed}"))
            runs[name] = _plan_run(name, RunDirectory(folder.expanduser().absolute() / name), plan, own, file)
            warnings |= dict.fromkeys(plan.warnings)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return list(runs.values())


def _plan_run(
    name: str, directory: RunDirectory, plan: Plan, settings: Mapping[str, Any], file: Path | None
) -> SweepRun:
    words = ["train", "--resume", "--run-dir", str(directory.path), *as_flags(plan.config, plan.given)]
    siblings = map(RunDirectory, sorted(directory.path.parent.glob("seed-*")))
    begun = next(
        (each for each in (directory, *siblings) if each.history.exists() and each.config.exists()), None
    )
    changed = _changes(begun, plan, settings, file) if begun else []
    for setting in changed:
        if begun and setting not in ("seed", *LIMITS, *OF_THE_MACHINE, *BOOKKEEPING):
            raise UsageError(
                f"{begun.path} was run with another {flag_of(setting)}; "
                "put that in a --grid, or choose another --run-dir"
            )
    is_done = directory.has_finished and not any(setting in LIMITS for setting in changed)
    return SweepRun(name, directory, plan.config, words, is_done)


def _changes(begun: RunDirectory, plan: Plan, settings: Mapping[str, Any], file: Path | None) -> list[str]:
    """The settings in which the plan differs from a run that has begun."""
    try:
        before, config = all_settings(plan_resume(begun.path, {}).config), plan.config
        # Settings that follow from the env are not known yet, so then only what was given is compared.
        follows_env = before["preset"] in (presets.AGENTS, presets.SELF_PLAY)
        if follows_env or find_algorithm_if_installed(config.algo).is_chosen_later:
            config = plan_start(settings, begun.path, file, resume=True).config
    except UsageError as error:
        raise UsageError(f"{begun.path}: {error}") from error
    return [name for name, value in all_settings(config).items() if repr(value) != repr(before.get(name))]
