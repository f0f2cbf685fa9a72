"""Reads the episodes of a trace."""

from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import MASK, Spaces
from a3c.demonstrations.recorded import RecordedEpisode
from a3c.demonstrations.trace_columns import action_columns, fits, observation_columns
from a3c.demonstrations.trace_table import TraceTable
from a3c.errors import UsageError


def read_trace(path: Path, spaces: Spaces) -> list[RecordedEpisode]:
    for leaf in spaces.observations:
        if not fits(leaf):
            raise UsageError(f"a trace cannot hold the env's {leaf}; use --teacher, or a Minari dataset")
    table, columns = TraceTable(path), observation_columns(spaces)
    _check_columns(table, [*(name for own in columns.values() for name in own), *action_columns(spaces)])
    types = spaces.array_types()
    seen = {name: table.numbers(own).reshape(-1, *types[name][0]) for name, own in columns.items()}
    actions, rewards = table.numbers(action_columns(spaces)), table.numbers(["reward"])[:, 0]
    envs, tasks, terminated = table.texts("env"), table.texts("task"), _flags(table, "terminated")
    episodes = []
    for name, rows in _rows_by_episode(table).items():
        if (early := terminated[rows[:-1]]).any():
            raise UsageError(
                f"episode {name} goes on after it has terminated in line {table.lines[rows[early.argmax()]]}"
            )
        # What an env shows as it terminates is never used, so any row can stand in for it. After any other
        # end, the last row gives only the observation that the step before it led to.
        steps = rows if terminated[rows[-1]] else rows[:-1]
        observations = {leaf: x[[*steps, rows[-1]]] for leaf, x in seen.items()}
        ending = bool(terminated[rows[-1]])
        episodes.append(
            RecordedEpisode(
                name, observations, actions[steps], rewards[steps], ending, envs[rows[0]], tasks[rows[0]]
            )
        )
    return episodes


def _check_columns(table: TraceTable, expected: list[str]) -> None:
    required = ["episode", "step", *expected, "reward", "terminated"]
    table.respell_as([*required, "env", "task"])
    for name in table.names:
        is_signal = name.partition("[")[0].partition(".")[0] in ("observation", "action", MASK)
        if is_signal and name not in expected:
            raise UsageError(
                f"it has the column {name!r}, which this env lacks; is it of another env? "
                f"This one has {', '.join(expected):.300}"
            )
    table.require(required)


def _flags(table: TraceTable, name: str) -> Array:
    numbers = table.numbers([name])[:, 0]
    if (is_odd := ~np.isin(numbers, (0, 1))).any():
        raise UsageError(f"in line {table.lines[is_odd.argmax()]}, {name} is neither 0 nor 1")
    return np.asarray(numbers == 1)


def _rows_by_episode(table: TraceTable) -> dict[str, list[int]]:
    """In the order of their numbers, since a spreadsheet may have sorted the rows by any column."""
    numbers = table.numbers(["episode", "step"]).tolist()
    found: dict[str, list[int]] = {}
    for row in sorted(range(len(numbers)), key=numbers.__getitem__):
        episode, step = numbers[row]
        rows = found.setdefault(name := f"{episode:.15g}", [])
        if rows and step != (before := numbers[rows[-1]][1]) + 1:
            raise UsageError(
                f"in episode {name}, step {step:g} (line {table.lines[row]}) follows step {before:g}; "
                "give each step once, with none left out"
            )
        rows.append(row)
    return found
