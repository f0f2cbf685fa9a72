"""Running statistics of observations and returns. They are published and saved with the weights."""

import math
from collections.abc import Collection

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.policies.transforms import Standardize, transforms_for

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

    The statistics have a column per element that is standardised, and a last one for the discounted return.
    """

    def __init__(
        self, spaces: Spaces, image_transforms: Collection[str], *, observations: bool, rewards: bool
    ) -> None:
        self.transforms = {
            leaf.name: transforms_for(leaf, image_transforms, normalize=observations)
            for leaf in spaces.observations
        }
        self.input_leaves = []  # what the network gets
        self._standardized: dict[str, Standardize] = {}
        for leaf in spaces.observations:
            last = self.transforms[leaf.name][-1] if self.transforms[leaf.name] else None
            self.input_leaves.append(last.result if last else leaf)
            if isinstance(last, Standardize):
                self._standardized[leaf.name] = last
        self._scales_rewards = rewards
        self.load(np.zeros((3, sum(each.source.size for each in self._standardized.values()) + 1)))

    def load(self, statistics: Array) -> None:
        self.statistics = statistics
        mean, variance = statistics[MEAN], statistics[VARIANCE]
        has_variance, start = statistics[COUNT, -1] > 1, 0
        for standardize in self._standardized.values():
            own = slice(start, start + standardize.source.size)
            standardize.load(mean[own], variance[own] if has_variance else None)
            start = own.stop
        # With the deviation alone, a return that hardly varies would make the rewards huge.
        spread = math.sqrt(variance[-1] + 0.01 * mean[-1] ** 2)
        self.reward_scale = 1 / spread if self._scales_rewards and spread > 1e-12 else 1.0

    def load_if_empty(self, moments: Array) -> None:
        """Before a first update, which would otherwise learn from unscaled numbers."""
        if not self.statistics.any():
            self.load(moments)

    def measure(self, rollout: Rollout) -> Array:
        """Moments of a rollout's valid steps, to merge into the statistics."""
        return moments_of(self.samples(rollout))

    def samples(self, rollout: Rollout) -> Array:
        """A row for each valid step, with the columns of the statistics."""
        valid, columns = rollout.valid.ravel(), []
        for name in self._standardized:
            batch = rollout.observations[name][:-1]
            for transform in self.transforms[name][:-1]:
                batch = transform(batch)
            columns.append(batch.reshape(len(valid), -1))
        samples = np.hstack([*columns, rollout.running_returns.reshape(-1, 1)])
        return samples if valid.all() else samples[valid]

    def inputs(self, observations: Arrays) -> Arrays:
        """Float32 `[N, width]` for vectors and one-hot discrete values. Images keep their axes."""
        inputs = {}
        for name, transforms in self.transforms.items():
            batch = observations[name]
            for transform in transforms:
                batch = transform(batch)
            inputs[name] = batch
        return inputs
