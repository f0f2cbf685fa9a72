"""From what an env returns to the named arrays that a policy takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.masks import MaskReader
from a3c.data.spaces import MASK, Leaf, Spaces
from a3c.errors import UsageError

MAX_SQUARES = float(np.finfo(np.float32).max) ** 2


class ObservationBuffer:
    """The current observation of each env. Writing copies, so an env may reuse its own array."""

    def __init__(self, spaces: Spaces, count: int, arrays: Arrays | None = None) -> None:
        self.arrays, self.masks = arrays or spaces.allocate(count), MaskReader(spaces)
        self._spaces = spaces
        self._leaves = [(leaf, self.arrays[leaf.name]) for leaf in spaces.observations]
        self._checked = [(leaf, array) for leaf, array in self._leaves if _can_be_unusable(leaf, array)]
        self._rows = _rows_of_lone_vector(spaces, self.arrays)

    def write(self, index: int, observation: Any, info: Mapping[str, Any]) -> None:
        """Refuses what NumPy would silently broadcast or cut."""
        if self._rows:
            try:
                self._rows[index][:] = observation
                return
            except (TypeError, ValueError):
                pass
        for leaf, array in self._leaves:
            array[index] = part_of(observation, leaf)
        if self._spaces.mask != "none":
            self.arrays[MASK][index] = self.masks.read(self._mask_of(observation, info))

    def write_all(self, observations: Any, info: Mapping[str, Any]) -> None:
        """From a vector env."""
        for leaf, array in self._leaves:
            array[:] = part_of(observations, leaf, array.shape[:1])
        if self._spaces.mask != "none":
            masks, given = self._mask_of(observations, info), info.get(f"_{self._spaces.mask_key}")
            for index, row in enumerate(self.arrays[MASK]):
                absent = masks is None or (given is not None and not given[index])
                row[:] = self.masks.read(None if absent else _row(masks, index))

    def unusable(self) -> list[int]:
        """The envs whose observation cannot be learned from."""
        bad: list[int] = []
        for leaf, array in self._checked:
            bad += unusable_rows(leaf, array)
        return sorted(set(bad)) if bad else bad

    def clear(self, index: int) -> None:
        """Put a harmless observation in place."""
        for leaf, array in self._leaves:
            array[index] = np.reshape(leaf.low, leaf.shape) if leaf.kind == "discrete" else 0

    def _mask_of(self, observation: Any, info: Mapping[str, Any]) -> Any:
        return (info if self._spaces.mask == "info" else observation).get(self._spaces.mask_key)


def part_of(observation: Any, leaf: Leaf, leading: tuple[int, ...] = ()) -> Array:
    """That leaf's array. Axes of length 1 may be missing or added, since that changes no number's place."""
    try:
        array = np.asarray(leaf.pick(observation))
        if array.dtype.kind not in "biuf":
            array = array.astype(float)  # None becomes NaN, which fails the step
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(f"the observation has no array of numbers {leaf.name!r}: {error!r}") from error
    if array.shape != (shape := (*leading, *leaf.shape)):
        if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
            raise UsageError(f"{leaf.name} has shape {array.shape}, but its space says {shape}")
        array = array.reshape(shape)
    if array.dtype != leaf.dtype and not leaf.dtype.startswith("float"):
        _refuse_what_would_be_cut(array, leaf)
    return array


def _rows_of_lone_vector(spaces: Spaces, arrays: Arrays) -> list[memoryview]:
    """The quickest way to copy the commonest observation. A memoryview refuses any other length or dtype."""
    leaf = spaces.observations[0]
    if leaf.path or spaces.mask != "none" or len(leaf.shape) != 1 or leaf.dtype not in ("float32", "float64"):
        return []
    return [row.data.cast("B").cast(row.dtype.char) for row in arrays[leaf.name]]


def _refuse_what_would_be_cut(array: Array, leaf: Leaf) -> None:
    with np.errstate(invalid="ignore"):
        changed = array[array.astype(leaf.dtype) != array]
    if not np.isfinite(changed).all():  # the simulator has failed, which is no mistake in the space
        raise FloatingPointError(f"{leaf.name} is not finite")
    if changed.size:
        raise UsageError(
            f"{leaf.name} holds {changed[0]:g}, which {leaf.dtype} cannot; give its space another dtype"
        )


def unusable_rows(leaf: Leaf, batch: Array) -> list[int]:
    """Those that are not finite, or are outside a discrete space. Actors and learner share this rule."""
    if leaf.kind == "discrete":
        rows = batch.reshape(-1, leaf.size)
        return list(np.flatnonzero(((rows < leaf.low) | (rows > leaf.high)).any(axis=1)).tolist())
    if batch.dtype.kind != "f" or is_finite(batch):
        return []
    return [index for index, row in enumerate(batch) if not is_finite(row)]


def is_finite(array: Array) -> bool:
    """A sum of squares takes one fast call, and also rules out values that would overflow in a network."""
    if array.itemsize == 2:  # in float16, the squares of ordinary values overflow
        return bool(np.isfinite(array).all())
    return float(np.vdot(array, array)) <= MAX_SQUARES


def _can_be_unusable(leaf: Leaf, array: Array) -> bool:
    return leaf.kind == "discrete" or array.dtype.kind == "f"


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(part, index) for key, part in batch.items() if not key.startswith("_")}
    return tuple(_row(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]
