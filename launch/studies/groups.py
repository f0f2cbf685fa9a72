"""Finds the runs in some folders, and groups those that differ only in their seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config import parsers
from a3c.config.common import TimeoutSettings
from a3c.config.fields import settings_of
from a3c.config.settings import BEFORE_THEY_EXISTED
from a3c.errors import UsageError, printable
from a3c.launch.runs.run_directory import RunDirectory

# These say where a run is reached, what it records and how long it waits. None is meant to change what it
# learns.
BOOKKEEPING = (
    "listen",
    "announce",
    "track",
    "checkpoint_every",
    "keep_checkpoints",
    "report_every",
    "final_eval",
    *settings_of(TimeoutSettings),
)
ARGUMENT_PREFIXES = {"env_args": "env", "eval_env_args": "eval_env"}
MAX_SETTINGS_IN_A_LABEL = 4
# No algorithm's defaults explain a difference in these, so a label always has them.
ALWAYS_NAMED = ("env", "algo", "program", "teacher", "demos", "init_from", "stages", "tasks", "steps")
MAX_DEPTH = 3  # of the folders that are searched: one above a sweep's reaches its runs


@dataclass(frozen=True)
class Group:
    """Runs with the same settings. The label names those in which it differs from the other groups."""

    label: str
    settings: dict[str, Any]
    runs: list[RunDirectory]


def find_groups(paths: Sequence[Path]) -> list[Group]:
    """A folder that is no run stands for the runs within it. One that is named twice counts once."""
    found = {run.resolve(): run for path in paths for run in list(_runs_in(path.expanduser())) or [path]}
    groups: dict[str, tuple[dict[str, Any], list[RunDirectory]]] = {}
    for directory in map(RunDirectory, found.values()):
        settings = _compared_settings(directory)
        groups.setdefault(repr(sorted(settings.items())), (settings, []))[1].append(directory)
    labels = _labels([settings for settings, _ in groups.values()])
    return [Group(label, *group) for label, group in zip(labels, groups.values(), strict=True)]


def _runs_in(folder: Path, depth: int = 0) -> Iterator[Path]:
    if (folder / "run.json").exists() or RunDirectory(folder).archive.newest_first():
        yield folder
    elif depth < MAX_DEPTH:
        for inner in sorted(folder.glob("*/")):
            yield from _runs_in(inner, depth + 1)


def _compared_settings(directory: RunDirectory) -> dict[str, Any]:
    """Each env argument counts as a setting, so that a label names only those that differ."""
    # An older run's file lacks these. TOML gives lists.
    settings: dict[str, Any] = {
        k: list(v) if isinstance(v, tuple) else v for k, v in BEFORE_THEY_EXISTED.items()
    }
    settings |= {k: v for k, v in directory.read_settings().items() if k not in ("seed", *BOOKKEEPING)}
    for name, prefix in ARGUMENT_PREFIXES.items():
        try:
            arguments = parsers.keywords(settings.pop(name, {}))
        except ValueError as error:
            raise UsageError(f"{directory.config}: {name}: {error}") from error
        settings |= {f"{prefix}.{key}": value for key, value in arguments.items()}
    return settings


def _labels(groups: list[dict[str, Any]]) -> list[str]:
    names = sorted(
        {name for group in groups for name in group}, key=lambda name: (name not in ("env", "algo"), name)
    )
    differing = [name for name in names if _distinct(groups, [name]) > 1]
    if not differing:
        differing = ["env", "algo"]
    if len(differing) > MAX_SETTINGS_IN_A_LABEL or "algo" in differing:
        # An algorithm brings its own defaults, so name only as many settings as tell the groups apart.
        needed = [name for name in differing if name in ALWAYS_NAMED or name.startswith("env.")]
        for name in differing:
            if _distinct(groups, [*needed, name]) > _distinct(groups, needed):
                needed.append(name)
        differing = needed or differing
    return [
        printable(", ".join(f"{name}={_shown(group, name, groups)}" for name in differing))
        for group in groups
    ]


def _shown(group: dict[str, Any], name: str, groups: list[dict[str, Any]]) -> object:
    """Tables are long, so they go by their number where that tells the groups apart as well."""
    if name in ("stages", "tasks") and len({len(each[name]) for each in groups}) == _distinct(groups, [name]):
        return len(group[name])
    return group.get(name)


def _distinct(groups: list[dict[str, Any]], names: list[str]) -> int:
    return len({repr([group.get(name) for name in names]) for group in groups})
