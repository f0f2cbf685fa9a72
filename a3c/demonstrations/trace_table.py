"""A trace as a table of text, from which columns are read as numbers. A spreadsheet may have saved it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.demonstrations.recorded import MAX_STEPS
from a3c.demonstrations.trace_columns import FORMAT, FORMAT_COLUMN
from a3c.errors import UsageError

MAX_BYTES = 2**29
TRUTH = {"true": "1", "false": "0"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class TraceTable:
    """The cells under each heading, and the line of the file that each row is on."""

    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UsageError(f"it is over the limit of {MAX_BYTES >> 20} MB")
            with path.open(encoding="utf-8-sig", newline="") as file:
                first_line = file.readline()
                self._delimiter = max(",;\t", key=first_line.count)
                reader = csv.reader(itertools.chain([first_line], file), delimiter=self._delimiter)
                self.names = [name.strip() for name in next(reader, [])]
                rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
        except OSError as error:
            raise UsageError(str(error.strerror)) from error
        except (UnicodeDecodeError, csv.Error) as error:
            raise UsageError(f"it is not CSV in UTF-8; save it as that ({error})") from error
        self.lines, self._rows = [line for line, _ in rows], [row for _, row in rows]
        self._check_shape()
        self._decimal_marks: dict[str, int] = {}  # each that was seen, with its first line
        if FORMAT_COLUMN in self.names and (found := self.numbers([FORMAT_COLUMN]).max()) > FORMAT:
            raise UsageError(f"it has trace format {found:g}, but this a3c reads {FORMAT}: upgrade it")

    def texts(self, name: str) -> list[str]:
        """Empty ones if there is no such column."""
        if name not in self.names:
            return [""] * len(self._rows)
        column = self.names.index(name)
        return [from_cell(row[column].strip()) for row in self._rows]

    def numbers(self, names: Sequence[str], blank: float | None = None) -> Array:
        """`[rows, len(names)]`, in float64. An empty cell is `blank`, or without that an error."""
        self.require(names)
        table = np.empty((len(self._rows), len(names)))
        for column, name in enumerate(names):
            for row, text in enumerate(self.texts(name)):
                is_blank = blank is not None and not text
                table[row, column] = blank if is_blank else self._number(text, name, self.lines[row])
        return table

    def respell_as(self, expected: Sequence[str]) -> None:
        """Gives these names to the columns that differ from them only in case, or by a last `[0]`."""
        missing = {_plain(name): name for name in expected if name not in self.names}
        self.names = [name if name in expected else missing.pop(_plain(name), name) for name in self.names]

    def require(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self.names]:
            others = f", and so is {', '.join(missing[1:]):.200}" if len(missing) > 1 else ""
            raise UsageError(f"the column {missing[0]!r} is missing from its first line{others}")

    def _check_shape(self) -> None:
        if not self._rows:
            raise UsageError("it has no rows")
        if len(self._rows) > MAX_STEPS:
            raise UsageError(f"it has {len(self._rows):,} rows, and the limit is {MAX_STEPS:,}")
        for name, count in Counter(filter(None, self.names)).items():
            if count > 1:
                raise UsageError(f"it has the column {name!r} twice")
        for line, row in zip(self.lines, self._rows, strict=True):
            if len(row) != len(self.names):
                raise UsageError(
                    f"line {line} has {len(row)} cells, but the first line has {len(self.names)}"
                )

    def _number(self, text: str, name: str, line: int) -> float:
        plain = TRUTH.get(text.lower(), text)
        if self._delimiter != ",":  # where the comma is the decimal mark, spreadsheets separate by another
            self._note_decimal_mark(plain, line)
            plain = plain.replace(",", ".")
        try:
            return float(plain)
        except ValueError:
            raise UsageError(f"in line {line}, {name} is {text!r:.60}, which is not a number") from None

    def _note_decimal_mark(self, text: str, line: int) -> None:
        for mark in re.findall("[.,]", text):
            self._decimal_marks.setdefault(mark, line)
        if len(self._decimal_marks) > 1:
            point, comma = self._decimal_marks["."], self._decimal_marks[","]
            raise UsageError(
                f"numbers have a point in line {point} and a comma in line {comma}, so one may separate "
                "thousands; save it with one decimal mark and no separators"
            )


def as_cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula, and an apostrophe before it prevents that."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell == as_cell(cell[1:]) and cell.startswith("'") else cell


def _plain(name: str) -> str:
    return name.casefold().removesuffix("[0]")
