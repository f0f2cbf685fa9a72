"""Running statistics of observations and returns. They are model state: versioned and saved with weights."""

import math

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.rollout import Rollout
from a3c.data.spaces import Leaf, Spaces
from a3c.policies.pixels import halve, halved_leaf

OBSERVATION_CLIP = 10.0
PIXEL_NOISE = 1 / 32  # of the range; added to a pixel's deviation, which is 0 wherever nothing has moved yet
COUNT, MEAN, VARIANCE = range(3)


def moments_of(samples: Array) -> Array:
    """Count, mean and variance, as the rows of a float64 `[3, D]` array."""
    moments = np.zeros((3, samples.shape[1]))
    if count := len(samples):
        samples = samples.astype(np.float64)
        moments[COUNT] = count
        moments[MEAN] = np.ones(count) @ samples / count
        samples -= moments[MEAN]
        moments[VARIANCE] = np.einsum("nd,nd->d", samples, samples) / count
    return moments


def merge(a: Array, b: Array) -> Array:
    """The moments of both sets of samples together (Chan et al. 1979)."""
    count = a[COUNT] + b[COUNT]
    share = b[COUNT] / np.maximum(count, 1)
    gap = b[MEAN] - a[MEAN]
    variance = (1 - share) * (a[VARIANCE] + share * gap * gap) + share * b[VARIANCE]
    return np.array([count, a[MEAN] + share * gap, variance])


def plausible(moments: Array) -> bool:
    return bool(np.isfinite(moments).all() and (moments[[COUNT, VARIANCE]] >= 0).all())


class Normalizer:
    """Prepares observations for a network and scales rewards, by statistics that change only in `load`.

    The statistics have a column per element of the tracked leaves, and a last one for the discounted return.
    """

    def __init__(
        self, spaces: Spaces, *, observations: bool = False, rewards: bool = False, pixels: bool = False
    ) -> None:
        """With `pixels`, large images are halved, and `observations` goes for images too."""
        self._leaves = {leaf.name: halved_leaf(leaf) if pixels else leaf for leaf in spaces.observations}
        self.halved = {leaf.name: leaf for leaf in spaces.observations if leaf != self._leaves[leaf.name]}
        kinds = ("vector", "image") if pixels else ("vector",)
        self._tracked = [leaf for leaf in self._leaves.values() if observations and leaf.kind in kinds]
        self._scales_rewards = rewards
        self.load(np.zeros((3, sum(leaf.size for leaf in self._tracked) + 1)))

    def load(self, statistics: Array) -> None:
        self.statistics = statistics
        seen = statistics[COUNT, -1] > 1
        mean, variance = statistics[MEAN], statistics[VARIANCE]
        self.affine: dict[str, tuple[Array, Array]] = {}
        start = 0
        for leaf in self._tracked:
            own, dtype = slice(start, start + leaf.size), np.promote_types(leaf.dtype, np.float32)
            unit, floor = (leaf.high[0], PIXEL_NOISE * leaf.high[0]) if leaf.kind == "image" else (1, 1e-4)
            deviation = np.sqrt(variance[own] + floor**2) if seen else np.full(leaf.size, unit)
            self.affine[leaf.name] = mean[own].astype(dtype), (1 / deviation).astype(dtype)
            start += leaf.size
        # The mean's share keeps the scale sane when the return hardly varies.
        spread = math.sqrt(variance[-1] + 0.01 * mean[-1] ** 2)
        self.reward_scale = 1 / spread if self._scales_rewards and spread > 1e-12 else 1.0

    def measure(self, rollout: Rollout) -> Array:
        """Moments of a rollout's valid steps, to merge into the statistics."""
        valid = rollout.valid.ravel()
        seen = self._resized({leaf.name: rollout.observations[leaf.name][:-1] for leaf in self._tracked})
        steps = [array.reshape(len(valid), -1) for array in seen.values()]
        samples = np.hstack([*steps, rollout.running_returns.reshape(-1, 1)])
        return moments_of(samples if valid.all() else samples[valid])

    def inputs(self, observations: Arrays) -> Arrays:
        """Float32 `[N, width]` for vectors and one-hot discrete values. Images keep their axes."""
        observations = self._resized(observations) if self.halved else observations
        return {name: self._input(name, leaf, observations[name]) for name, leaf in self._leaves.items()}

    def _resized(self, observations: Arrays) -> Arrays:
        return observations | {
            name: halve(leaf, observations[name], _add_widely)
            for name, leaf in self.halved.items()
            if name in observations
        }

    def _input(self, name: str, leaf: Leaf, batch: Array) -> Array:
        if leaf.kind == "image" and name not in self.affine:
            return batch
        rows: Array = batch if batch.ndim == 2 else batch.reshape(len(batch), -1)
        if leaf.kind == "discrete":
            return _one_hot(leaf, rows)
        if name not in self.affine:
            return rows.astype(np.float32, copy=False)
        mean, inverse = self.affine[name]
        rows = rows.astype(mean.dtype)
        rows -= mean
        rows *= inverse
        rows = rows.clip(-OBSERVATION_CLIP, OBSERVATION_CLIP, out=rows).astype(np.float32, copy=False)
        return rows.reshape(batch.shape) if leaf.kind == "image" else rows


def one_hot_offsets(leaf: Leaf) -> Array:
    """What to add to each element of a discrete leaf to get its column."""
    return np.asarray(np.cumsum([0, *leaf.choices[:-1]]) - np.array(leaf.low, np.int64))


def _one_hot(leaf: Leaf, batch: Array) -> Array:
    hot = np.zeros((len(batch), *leaf.input_shape), np.float32)
    hot[np.arange(len(batch))[:, None], batch.astype(np.intp) + one_hot_offsets(leaf)] = 1
    return hot


def _add_widely(a: Array, b: Array) -> Array:
    """Bytes add faster as 16-bit integers than as floats. The second of two sums is always float32."""
    return np.asarray(np.add(a, b, dtype=np.uint16 if a.dtype == np.uint8 else np.float32))
