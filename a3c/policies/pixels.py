"""Halves large images on their way into `cnn-fast`. Envs, rollouts and saved policies keep the full size."""

import dataclasses
from collections.abc import Callable
from typing import Any

from a3c.data.spaces import Leaf, channels_first

HALVED_FROM = 64  # pixels a side


def halved_leaf(leaf: Leaf) -> Leaf:
    """What `halve` makes of a leaf. Anything but a large image stays as it is."""
    if leaf.kind != "image" or min(leaf.input_shape[1:]) < HALVED_FROM:
        return leaf
    shape = list(leaf.shape)
    for axis in _pixel_axes(leaf):
        shape[axis] //= 2
    return dataclasses.replace(leaf, shape=tuple(shape), dtype="float32", high=(4 * leaf.high[0],))


def halve(leaf: Leaf, batch: Any, add: Callable[[Any, Any], Any]) -> Any:
    """Sums each 2x2 block of a NumPy or torch batch, with an `add` that does not overflow."""
    for axis in _pixel_axes(leaf):
        end, rest = leaf.shape[axis] // 2 * 2, [slice(None)] * (-1 - axis)
        batch = add(batch[..., 0:end:2, *rest], batch[..., 1:end:2, *rest])
    return batch


def _pixel_axes(leaf: Leaf) -> tuple[int, int]:
    return (-2, -1) if channels_first(leaf.shape) else (-3, -2)
