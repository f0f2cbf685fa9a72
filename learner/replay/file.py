"""The replay's rows on disk. See docs/replay.md for the format.

The file is memory-mapped, so the kernel keeps what was written even if the learner is killed.
"""

import logging
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.data.goals import GOALS_PER_STEP, goal_leaf
from a3c.data.spaces import Spaces
from a3c.errors import UsageError

log = logging.getLogger(__name__)
MAGIC, HEADER_BYTES = b"a3c-rply", 4096
PLAIN_FORMAT, GOALS_FORMAT, TASKS_FORMAT = 1, 2, 3
DEFAULT_SIZE, DEFAULT_MAX_BYTES = 10**6, 4 * 10**9
MAX_CHECKED_SIZE = 1024  # numbers in one array of a row
HEADER = np.dtype([("magic", "S8"), *((name, "<i8") for name in ("format", "layout", "capacity", "cursor"))])


def row_type(spaces: Spaces, *, hindsight: bool, tasks: bool = False) -> np.dtype[np.void]:
    """An observation, and the step that was taken from it if `is_step` is set."""
    observation = [(name, dtype, shape) for name, (shape, dtype) in spaces.array_types().items()]
    step = [("action", "<f4", (spaces.action_size,)), ("reward", "<f4"), ("next", "<i8")]
    fields: list[Any] = [*step, ("terminated", "?"), ("is_step", "?"), ("observation", observation)]
    if hindsight:
        goal = goal_leaf(spaces)
        fields += [
            ("goals", goal.dtype, (GOALS_PER_STEP, *goal.shape)),
            ("goal_rewards", "<f4", (GOALS_PER_STEP,)),
            ("goal_terminated", "?", (GOALS_PER_STEP,)),
            ("has_goals", "?"),
        ]
    if tasks:
        fields.append(("task", "u1"))
    return np.dtype(fields, align=True)


def default_capacity(spaces: Spaces, *, hindsight: bool) -> int:
    return min(DEFAULT_SIZE, DEFAULT_MAX_BYTES // row_type(spaces, hindsight=hindsight).itemsize)


def capacity_of(path: Path) -> int | None:
    """What the file's header says, if it has one that could be true."""
    found = np.fromfile(path, HEADER, count=1) if path.exists() else np.zeros(0, HEADER)
    if len(found) and 0 < (capacity := int(found["capacity"][0])) < path.stat().st_size:
        return capacity
    return None


class ReplayFile:
    """A ring of rows. Row numbers count up for ever, and row n lies at n modulo the capacity."""

    def __init__(
        self, path: Path, spaces: Spaces, capacity: int, *, hindsight: bool = False, tasks: bool = False
    ) -> None:
        self.path, self.capacity = path, capacity
        self._row = row_type(spaces, hindsight=hindsight, tasks=tasks)
        self._size = HEADER_BYTES + capacity * self._row.itemsize
        version = GOALS_FORMAT if hindsight else PLAIN_FORMAT
        if tasks:
            version = TASKS_FORMAT
        self._identity = (MAGIC, version, zlib.crc32(repr(self._row.descr).encode()), capacity)
        self._refuse_if_too_large()
        if path.exists() and (damage := self._open_existing()):
            log.warning("%s is damaged (%s), so the replay starts empty", path, damage)
            path.unlink()
        if not path.exists():
            self._create()

    @property
    def cursor(self) -> int:
        """The number of the next row to be written."""
        return int(self._header["cursor"][0])

    @cursor.setter
    def cursor(self, value: int) -> None:
        self._header["cursor"] = value

    def _refuse_if_too_large(self) -> None:
        """The file takes up room only as it fills. A mapped write to a full disk would kill the learner."""
        taken = self.path.stat().st_blocks * 512 if self.path.exists() else 0
        if self._size > (room := shutil.disk_usage(self.path.parent).free + taken):
            raise UsageError(
                f"a replay of {self.capacity:,} steps takes {self._size / 1e9:,.2f} GB, but "
                f"{self.path.parent} has room for {room / 1e9:,.2f} GB; lower --replay-size"
            )

    def _create(self) -> None:
        with self.path.open("wb") as file:
            file.write(np.array((*self._identity, 0), HEADER).tobytes())
            file.truncate(self._size)
        self._map()

    def _map(self) -> None:
        mapped = np.asarray(np.memmap(self.path, np.uint8, "r+"))
        self._header = mapped[: HEADER.itemsize].view(HEADER)
        self.rows = mapped[HEADER_BYTES:].view(self._row)

    def _open_existing(self) -> str | None:
        """Returns what is wrong with it, if anything is."""
        found = np.fromfile(self.path, HEADER, count=1)
        if len(found) and found["magic"][0] == MAGIC and found["format"][0] > TASKS_FORMAT:
            raise UsageError(f"{self.path} has replay format {found['format'][0]}; upgrade a3c")
        if not len(found) or found[0].item()[:-1] != self._identity or found["cursor"][0] < 0:
            return "its header is not this run's"
        if self.path.stat().st_size != self._size:
            return "it has the wrong length"
        self._map()
        used = self.rows[: self.cursor]
        is_step = used["is_step"].copy()
        following = used["next"][is_step]
        if ((following >= self.cursor) | (following < max(0, self.cursor - self.capacity))).any():
            return "a step leads to no observation"
        is_observed = is_step.copy()
        is_observed[following % self.capacity] = True
        step_fields = [name for name in self._row.names or () if name != "observation"]
        if not (_is_finite(used[step_fields], is_step) and _is_finite(used["observation"], is_observed)):
            return "a step is not finite"
        return None


def _is_finite(rows: Array, chosen: Array) -> bool:
    """Of the chosen rows. Large arrays are left out: to read them all would take minutes."""
    for name in rows.dtype.names or ():
        field = rows[name]
        if field.dtype.kind == "f" and field[:1].size <= MAX_CHECKED_SIZE:
            sums = field.sum(axis=tuple(range(1, field.ndim)), dtype=np.float64)  # far smaller than flags
            if not np.isfinite(sums[chosen]).all():
                return False
    return True
