"""From what an env returns to the named arrays that a policy takes."""

from typing import Any

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import MASK, Leaf, Spaces, flatten_mask
from a3c.errors import UsageError

MAX_SQUARES = float(np.finfo(np.float32).max) ** 2


class ObservationBuffer:
    """The current observation of each env. Writing copies, so an env may reuse its own array."""

    def __init__(self, spaces: Spaces, count: int, arrays: Arrays | None = None) -> None:
        self.arrays = arrays or spaces.allocate(count)
        self._spaces = spaces
        self._leaves = [(leaf, self.arrays[leaf.name]) for leaf in spaces.observations]
        self._checked = [(leaf, array) for leaf, array in self._leaves if _can_be_unusable(leaf, array)]
        nested = spaces.observations[0].path or spaces.mask != "none"
        self._plain = None if nested else self._leaves[0][1]

    def write(self, index: int, observation: Any, info: dict[str, Any]) -> None:
        if self._plain is not None:
            self._plain[index] = observation
            return
        for leaf, array in self._leaves:
            array[index] = leaf.pick(observation)
        if self._spaces.mask != "none":
            mask = self._mask_of(observation, info)
            self.arrays[MASK][index] = True if mask is None else flatten_mask(mask)

    def write_all(self, observations: Any, info: dict[str, Any]) -> None:
        """From a vector env."""
        for leaf, array in self._leaves:
            array[:] = leaf.pick(observations)
        if self._spaces.mask != "none":
            masks = self._mask_of(observations, info)
            for index, row in enumerate(self.arrays[MASK]):
                absent = masks is None or (f"_{MASK}" in info and not info[f"_{MASK}"][index])
                row[:] = True if absent else flatten_mask(_row(masks, index))

    def check(self, observation: Any, info: dict[str, Any], leading: tuple[int, ...] = ()) -> None:
        """Refuse shapes that `write` would broadcast. Too slow for every step."""
        for leaf, _ in self._leaves:
            try:
                shape = np.shape(leaf.pick(observation))
            except (LookupError, TypeError, ValueError) as error:
                raise UsageError(f"the observation has no array {leaf.name!r}: {error!r}") from error
            if shape != (*leading, *leaf.shape):
                raise UsageError(
                    f"{leaf.name} has shape {shape}, but its space says {(*leading, *leaf.shape)}"
                )
        if self._spaces.mask != "none" and (mask := self._mask_of(observation, info)) is not None:
            self.checked_mask(_row(mask, 0) if leading else mask)

    def checked_mask(self, mask: Any) -> Array:
        flags, wanted = flatten_mask(mask), sum(self._spaces.choices)
        if flags.size != wanted:
            raise UsageError(f"{MASK} has {flags.size} flags, but the action space has {wanted} choices")
        return flags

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

    def _mask_of(self, observation: Any, info: dict[str, Any]) -> Any:
        return (info if self._spaces.mask == "info" else observation).get(MASK)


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
    if isinstance(batch, dict):
        return {key: _row(part, index) for key, part in batch.items() if not key.startswith("_")}
    return tuple(_row(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]
