"""The steps from a raw observation to a network's input. launch/tools/export.py repeats each in torch."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from a3c import kernels
from a3c.arrays import Array
from a3c.data.spaces import Leaf, channels_first

OBSERVATION_CLIP = 10.0
HALVED_FROM = 64  # pixels a side
PIXEL_NOISE = 1 / 32  # of the range; added to a pixel's deviation, which is 0 wherever nothing has moved yet
SPREAD_NOISE = 1 / 8  # the same, of the spread that the image has shown
MIN_DEVIATION = 1e-4
SUMMING_ERROR = 1e-13  # of the mean; a deviation below that comes from rounding in the statistics
TINY = 1e-30  # a smaller deviation would overflow float32 when it is inverted


class Transform(ABC):
    """Changes batches of one leaf of the observation. It takes a `source`, and gives a `result`."""

    def __init__(self, source: Leaf) -> None:
        self.source = source

    @property
    @abstractmethod
    def result(self) -> Leaf: ...

    @abstractmethod
    def __call__(self, batch: Array) -> Array: ...


class Flatten(Transform):
    """A vector as it is, in one row of float32."""

    @property
    def result(self) -> Leaf:
        return _vector(self.source)

    def __call__(self, batch: Array) -> Array:
        return batch.reshape(len(batch), -1).astype(np.float32, copy=False)


class OneHot(Transform):
    """Discrete values as a row with a 1 in each value's own column."""

    def __init__(self, source: Leaf) -> None:
        super().__init__(source)
        self.width = sum(source.choices)
        # What to add to each element to get its column.
        self.offsets = np.cumsum([0, *source.choices[:-1]]) - np.array(source.low, np.int64)

    @property
    def result(self) -> Leaf:
        return _vector(self.source)

    def __call__(self, batch: Array) -> Array:
        columns = batch.reshape(len(batch), -1).astype(np.intp) + self.offsets
        hot = np.zeros((len(batch), self.width), np.float32)
        hot[np.arange(len(batch))[:, None], columns] = 1
        return hot


class Halve(Transform):
    """Sums each 2x2 block of an image. Envs, rollouts and saved policies keep the full size."""

    def __init__(self, source: Leaf) -> None:
        super().__init__(source)
        self._axes = (-2, -1) if channels_first(source.shape) else (-3, -2)

    @property
    def result(self) -> Leaf:
        shape = list(self.source.shape)
        for axis in self._axes:
            shape[axis] //= 2
        brightest = 4 * self.source.high[0]
        return dataclasses.replace(self.source, shape=tuple(shape), dtype="float32", high=(brightest,))

    def __call__(self, batch: Array) -> Array:
        compiled = kernels.load()
        if not compiled or batch.dtype != np.uint8 or not channels_first(self.source.shape):
            return np.asarray(self.sum_blocks(batch, _add_widely))
        *others, height, width = batch.shape
        sums = np.empty((math.prod(others), (height // 2) * (width // 2)), np.float32)
        compiled.halve(np.ascontiguousarray(batch), height, width, sums)
        return sums.reshape(*others, height // 2, width // 2)

    def sum_blocks(self, batch: Any, add: Callable[[Any, Any], Any]) -> Any:
        """Of a NumPy or torch batch, with an `add` that does not overflow."""
        for axis in self._axes:
            end, rest = self.source.shape[axis] // 2 * 2, [slice(None)] * (-1 - axis)
            batch = add(batch[..., 0:end:2, *rest], batch[..., 1:end:2, *rest])
        return batch


class Standardize(Transform):
    """Subtracts each element's running mean, divides by its deviation, and clips. An image keeps its axes."""

    mean: Array
    scale: Array  # 1 / the deviation

    def __init__(self, source: Leaf) -> None:
        super().__init__(source)
        self._is_image = source.kind == "image"
        # A float64 observation may have a large offset, which must go before it is rounded to float32.
        self._dtype = np.promote_types(source.dtype, np.float32)

    @property
    def result(self) -> Leaf:
        if self._is_image:
            return dataclasses.replace(self.source, dtype="float32", high=(1.0,))
        return _vector(self.source)

    def load(self, mean: Array, variance: Array | None) -> None:
        """Without a variance, vectors stay as they are, and pixels go from 0 to 1."""
        if variance is None:
            deviation = np.full(len(mean), self.source.high[0] if self._is_image else 1.0)
        else:
            deviation = np.sqrt(variance + self._least_deviation(mean, variance) ** 2)
        self.mean, self.scale = mean.astype(self._dtype), (1 / deviation).astype(self._dtype)

    def __call__(self, batch: Array) -> Array:
        rows: Array = (batch if batch.ndim == 2 else batch.reshape(len(batch), -1)).astype(self._dtype)
        rows -= self.mean
        rows *= self.scale
        rows = rows.clip(-OBSERVATION_CLIP, OBSERVATION_CLIP, out=rows).astype(np.float32, copy=False)
        return rows.reshape(batch.shape) if self._is_image else rows

    def _least_deviation(self, mean: Array, variance: Array) -> Array | float:
        return PIXEL_NOISE * self.source.high[0] if self._is_image else MIN_DEVIATION


class StandardizeInAnyUnits(Standardize):
    """Goes by the numbers that it has seen alone, so nanometres and small codes in a byte are not lost."""

    def _least_deviation(self, mean: Array, variance: Array) -> Array | float:
        if self._is_image:
            spread = math.sqrt(mean.var() + variance.mean())
            return SPREAD_NOISE * spread if spread > TINY else self.source.high[0]
        size = np.abs(mean)
        is_constant = variance <= (SUMMING_ERROR * size) ** 2 + TINY**2
        for_constants = MIN_DEVIATION * np.where(size > TINY, size, 1)
        return np.where(is_constant, for_constants, np.finfo(self._dtype).eps * size)


def transforms_for(
    leaf: Leaf, for_images: Collection[str], *, normalize: bool, rules: int
) -> list[Transform]:
    """In order. `for_images` names those that the network's architecture wants for images.

    `rules` is the setting `input_rules`.
    """
    if leaf.kind == "discrete":
        return [OneHot(leaf)]
    if leaf.kind == "vector":
        if not normalize:
            return [Flatten(leaf)]
        return [Standardize(leaf) if rules == 1 else StandardizeInAnyUnits(leaf)]
    transforms: list[Transform] = []
    if "halve" in for_images and min(leaf.input_shape[1:]) >= HALVED_FROM:
        transforms.append(Halve(leaf))
        leaf = transforms[-1].result
    if "standardize" in for_images and normalize:
        transforms.append(Standardize(leaf))
    if "standardize in any units" in for_images and normalize:
        transforms.append(StandardizeInAnyUnits(leaf))
    return transforms


def _vector(leaf: Leaf) -> Leaf:
    return Leaf(leaf.path, "vector", leaf.input_shape, "float32")


def _add_widely(a: Array, b: Array) -> Array:
    """Bytes add faster as 16-bit integers than as floats. The second of two sums is always float32."""
    return np.asarray(np.add(a, b, dtype=np.uint16 if a.dtype == np.uint8 else np.float32))
