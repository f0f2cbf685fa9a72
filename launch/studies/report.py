"""A comparison as text, and as CSV."""

import csv
from collections.abc import Sequence
from typing import Any, TextIO

from a3c.demonstrations.trace_table import as_cell
from a3c.launch.runs.figures import duration, figure

Row = dict[str, Any]


def as_text(rows: Sequence[Row], metric: str) -> str:
    header = ["settings", "runs", f"final {metric} (IQM)", "95% interval"]
    if has_target := any(row["target"] is not None for row in rows):
        header += ["target", "reached", "median steps", "median time"]
    table = [header, *(_cells(row, has_target=has_target) for row in rows)]
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, others)]) for label, *cells in table
    )


def write_csv(rows: Sequence[Row], file: TextIO) -> None:
    writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(row | {"label": as_cell(row["label"])} for row in rows)


def _cells(row: Row, *, has_target: bool) -> list[str]:
    spread = "-" if row["low"] is None else f"{figure(row['low'])} to {figure(row['high'])}"
    cells = [row["label"], str(row["runs"]), figure(row["iqm"]), spread]
    if not has_target:
        return cells
    if row["target"] is None:
        return [*cells, "-", "-", "-", "-"]
    cells += [figure(row["target"]), f"{row['reached']} of {row['runs'] + row['left_out']}"]
    if row["steps_to_target"] is None:
        return [*cells, "never", "never"]
    return [*cells, f"{row['steps_to_target']:,.0f}", duration(row["seconds_to_target"])]
