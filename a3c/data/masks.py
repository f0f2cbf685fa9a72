"""From an action mask as an env gives it to one flag per logit of the policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import MASK, MASK_KEYS, Leaf, Spaces
from a3c.errors import UsageError

NOTHING_LEGAL = f"an {MASK} allows no choice of an action, so the policy takes an illegal one"


class MaskReader:
    """Takes one flat array, or a tuple or dict shaped like the action space. None allows everything."""

    def __init__(self, spaces: Spaces) -> None:
        self._leaves = [leaf for leaf in spaces.actions if leaf.kind == "discrete"]
        self._size, self._order = sum(spaces.choices), flag_order(spaces)
        self._is_binary = all(map(_is_multi_binary, self._leaves))

    def read(self, mask: Any) -> Array:
        if mask is None:
            return np.ones(self._size, bool)
        if isinstance(mask, Mapping | tuple | list) and (flags := self._by_leaf(mask)) is not None:
            return flags
        values = _flatten(mask)
        if self._is_binary and 2 * values.size == self._size and values.dtype != bool:
            values = _from_binary(values)
        if values.size != self._size:
            raise UsageError(f"{MASK} has {values.size} flags, but the action space has {self._size} choices")
        return values.astype(bool) if self._order is None else values.astype(bool)[self._order]

    def _by_leaf(self, mask: Any) -> Array | None:
        """None if the mask is not shaped like the action space."""
        parts = []
        for leaf in self._leaves:
            try:
                part = leaf.pick(mask)
            except (LookupError, TypeError):
                return None
            values = np.ones(sum(leaf.choices)) if part is None else _flatten(part)
            if _is_multi_binary(leaf) and values.size == leaf.size and values.dtype != bool:
                values = _from_binary(values)
            if values.size != sum(leaf.choices):
                return None
            parts.append(values)
        return np.concatenate(parts).astype(bool)


def flag_order(spaces: Spaces) -> Array | None:
    """For each logit, where its flag is in a flat mask. None if that is the same place."""
    if not spaces.mask_order:
        return None
    widths = [sum(leaf.choices) for leaf in spaces.actions if leaf.kind == "discrete"]
    logits = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
    return np.argsort(np.concatenate([logits[index] for index in spaces.mask_order]))


def leaves_nothing_legal(spaces: Spaces, flags: Array) -> bool:
    """Whether any of these masks, which lie along the last axis, forbids every choice of some action."""
    starts = np.cumsum([0, *spaces.choices[:-1]])
    return not np.logical_or.reduceat(flags, starts, axis=-1).all()


def is_masked_out(spaces: Spaces, actions: Array, flags: Array) -> Array:
    """For each of N actions, whether its row of `flags` forbids any part of it."""
    starts = np.cumsum([0, *spaces.choices[:-1]])
    chosen = starts + actions[:, : len(starts)].astype(np.intp)
    return np.asarray(~np.take_along_axis(flags, chosen, axis=1).all(axis=1))


def mask_is_late(spaces: Spaces, step_info: Mapping[str, Any]) -> str | None:
    """The warning, if a step gives a mask of which the first reset showed nothing."""
    for key in MASK_KEYS:
        if key in step_info and spaces.mask == "none":
            return f"step() gives an {key} but reset() does not, so it is ignored"
    return None


def _flatten(mask: Any) -> Array:
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, tuple | list):
        return np.concatenate([np.zeros(0, bool), *(_flatten(part) for part in mask if part is not None)])
    values = np.ravel(mask)
    if values.dtype.kind in "if" and not (values >= 0).all():  # as in a mask that is added to the logits
        raise UsageError(
            f"{MASK} holds {values.min():g}; give 1 for a legal choice, and 0 for an illegal one"
        )
    return values


def _is_multi_binary(leaf: Leaf) -> bool:
    return leaf.dtype == "int8" and bool(leaf.shape) and set(leaf.choices) == {2}


def _from_binary(values: Array) -> Array:
    """In Gymnasium's mask for MultiBinary, 0 and 1 force that value, and 2 leaves the choice free."""
    return np.stack([values != 1, values != 0], axis=1).ravel()
