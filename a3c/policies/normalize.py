"""Running statistics of observations and returns. They are published and saved with the weights."""

import logging
import math

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.networks.architectures import choose_architecture
from a3c.policies.outliers import UsualRange
from a3c.policies.transforms import Standardize, transforms_for

log = logging.getLogger(__name__)
COUNT, MEAN, VARIANCE = range(3)
MIN_SPREAD = 1e-12
BLOCK_COLUMNS = 64  # frames are measured in blocks that stay in the processor's cache
PREPARED = "prepared "  # before the name of an image that has been through its transforms
MAX_SCALED_REWARD = 50.0
MAX_SCALED_RETURN = 40.0  # a little less, so that the bound cuts only a reward that has not been measured yet


def moments_of(samples: Array) -> Array:
    """Count, mean and variance, as the rows of a float64 `[3, D]` array."""
    moments = np.zeros((3, samples.shape[1]))
    if count := len(samples):
        moments[COUNT] = count
        for first in range(0, samples.shape[1], BLOCK_COLUMNS):
            columns = slice(first, first + BLOCK_COLUMNS)
            block = samples[:, columns].astype(np.float64)
            moments[MEAN, columns] = np.ones(count) @ block / count
            block -= moments[MEAN, columns]
            moments[VARIANCE, columns] = np.einsum("nd,nd->d", block, block) / count
    return moments


def merge(a: Array, b: Array) -> Array:
    """The moments of both sets of samples together (Chan et al. 1979)."""
    count = a[COUNT] + b[COUNT]
    share = b[COUNT] / np.maximum(count, 1)
    gap = b[MEAN] - a[MEAN]
    variance = (1 - share) * (a[VARIANCE] + share * gap * gap) + share * b[VARIANCE]
    return np.array([count, a[MEAN] + share * gap, variance])


def spread_of(mean: float, variance: float) -> float:
    """Of returns. With the deviation alone, one that hardly varies would make the rewards huge."""
    return math.sqrt(variance + 0.01 * mean**2)


def make_room_for(largest_return: float, statistics: Array, moments: Array) -> None:
    """Rare rewards have a tiny deviation beside their size. Cut, they would all look alike.

    The arrays are one column of each. It raises the variance in `moments`.
    """
    count, mean, variance = statistics.tolist()
    wanted = (largest_return / MAX_SCALED_RETURN) ** 2
    if count and wanted > variance + 0.01 * mean**2:
        needed = wanted + (wanted - variance) * count / moments[COUNT]
        moments[VARIANCE] = max(moments[VARIANCE], needed)


def plausible(moments: Array) -> bool:
    return bool(np.isfinite(moments).all() and (moments[[COUNT, VARIANCE]] >= 0).all())


class Normalizer:
    """Prepares observations for a network and scales rewards, by statistics that change only in `load`.

    The statistics have a column per element that is standardised, and a last one for the discounted return.
    """

    def __init__(self, config: Config, spaces: Spaces, return_columns: int = 1) -> None:
        for_images = choose_architecture(config, spaces.observations).image_transforms
        self.transforms = {
            leaf.name: transforms_for(
                leaf, for_images, normalize=config.normalize_observations, rules=config.input_rules
            )
            for leaf in spaces.observations
        }
        self.input_leaves = []  # what the network gets
        self._standardized: dict[str, Standardize] = {}
        for leaf in spaces.observations:
            last = self.transforms[leaf.name][-1] if self.transforms[leaf.name] else None
            self.input_leaves.append(last.result if last else leaf)
            if isinstance(last, Standardize):
                self._standardized[leaf.name] = last
        self._scales_rewards = config.normalize_rewards
        # A pixel has bounds, and returns come without outliers, so neither needs limits.
        leaves = [each.source for each in self._standardized.values()]
        is_image, sizes = [leaf.kind == "image" for leaf in leaves], [leaf.size for leaf in leaves]
        self._is_exempt = np.repeat([*is_image, True], [*sizes, return_columns])
        self._warned_of: set[int] = set()
        self.load(np.zeros((3, sum(sizes) + return_columns)))

    def load(self, statistics: Array) -> None:
        self.statistics = statistics
        self._limits: tuple[Array, Array] | None = None  # worked out when needed, as most actors never do
        mean, variance = statistics[MEAN], statistics[VARIANCE]
        has_variance, start = statistics[COUNT, -1] > 1, 0
        for standardize in self._standardized.values():
            own = slice(start, start + standardize.source.size)
            standardize.load(mean[own], variance[own] if has_variance else None)
            start = own.stop
        spread = spread_of(mean[-1], variance[-1])
        self.reward_scale = 1 / spread if self._scales_rewards and spread > MIN_SPREAD else 1.0

    def load_if_empty(self, moments: Array) -> None:
        """Before a first update, which would otherwise learn from unscaled numbers."""
        if not self.statistics.any():
            self.load(moments)

    def return_deviation(self, task: int) -> float:
        return math.sqrt(self.statistics[VARIANCE, -1])

    def reward_scales(self, tasks: Array) -> Array | float:
        """What the rewards of these tasks are multiplied by."""
        return self.reward_scale

    def scaled_rewards(self, rewards: Array, discounts: Array, tasks: Array, factor: float) -> Array:
        """`[T, B]` rewards in the units of the network's values. `factor` is --reward-scale."""
        return self.bound_rewards(rewards * np.float32(factor * self.reward_scale), factor)

    def bound_rewards(self, scaled: Array, factor: float) -> Array:
        """Of rewards that were multiplied by `reward_scale` and `factor`."""
        if not self._scales_rewards:
            return scaled
        bound = MAX_SCALED_REWARD * factor
        return np.asarray(np.maximum(np.minimum(scaled, bound), -bound))

    def measure(self, rollout: Rollout) -> Array:
        """Moments of a rollout's valid steps, to merge into the statistics. Outliers count for little."""
        return self.measure_samples(self.samples(rollout))

    def measure_samples(self, samples: Array) -> Array:
        if not len(samples):
            return moments_of(samples)
        limits = self._limits or self._usual_range_for(samples).limits(unless=self._is_exempt)
        if self.statistics[COUNT, -1] > 1:
            self._limits = limits
        limited, (low, high) = samples, limits
        if (samples.min(axis=0) < low).any() or (samples.max(axis=0) > high).any():
            limited = np.maximum(np.minimum(samples, high), low)
            self._warn_of_absurd(samples)
        moments = moments_of(limited)
        make_room_for(float(np.abs(samples[:, -1]).max()), self.statistics[:, -1], moments[:, -1])
        return moments

    def mostly_absurd(self, rollout: Rollout, statistics: Array) -> str | None:
        """The name of a column in which most of the rollout's readings are absurd by these statistics."""
        if statistics[COUNT, -1] <= 1:
            return None
        samples = self.samples(rollout)
        counts = _usual_range(statistics).is_absurd(samples).sum(axis=0)
        return self._name_of(int(counts.argmax())) if 2 * counts.max() > len(samples) else None

    def inputs(self, observations: Arrays) -> Arrays:
        """Float32 `[N, width]` for vectors and one-hot discrete values. Images keep their axes."""
        return {name: self._input(name, observations) for name in self.transforms}

    def with_prepared_images(self, observations: Arrays) -> Arrays:
        """Stands for the observations until the statistics change, and saves transforming images again."""
        prepared = dict(observations)
        for leaf in self.input_leaves:
            if leaf.kind == "image":
                prepared[PREPARED + leaf.name] = self._input(leaf.name, observations)
                del prepared[leaf.name]
        return prepared

    def samples(self, rollout: Rollout) -> Array:
        """A row for each valid step, with the columns of the statistics."""
        valid, columns = rollout.valid.ravel(), []
        for name in self._standardized:
            batch = rollout.observations[name][:-1]
            for transform in self.transforms[name][:-1]:
                batch = transform(batch)
            columns.append(batch.reshape(len(valid), -1))
        samples = np.concatenate([*columns, self._return_columns(rollout)], axis=1)
        return samples if valid.all() else samples[valid]

    def _input(self, name: str, observations: Arrays) -> Array:
        if PREPARED + name in observations:
            return observations[PREPARED + name]
        batch = observations[name]
        for transform in self.transforms[name]:
            batch = transform(batch)
        return batch

    def _return_columns(self, rollout: Rollout) -> Array:
        return rollout.running_returns.reshape(-1, 1)

    def _usual_range_for(self, samples: Array) -> UsualRange:
        return _usual_range(self.statistics) if self.statistics[COUNT, -1] > 1 else UsualRange.among(samples)

    def _warn_of_absurd(self, samples: Array) -> None:
        usual = self._usual_range_for(samples)
        rows, columns = usual.is_absurd(samples)[:, :-1].nonzero()  # the collector names a reward
        if set(columns.tolist()) <= self._warned_of:
            return
        self._warned_of.update(columns.tolist())
        row, column = rows[0], columns[0]
        log.warning(
            "%s was %g, an outlier among values near %.3g. It is kept from spoiling the statistics",
            *(self._name_of(column), samples[row, column], usual.centre[column]),
        )

    def _name_of(self, column: int) -> str:
        for name, standardize in self._standardized.items():
            if column < standardize.source.size:
                return f"{name}[{column}]"
            column -= standardize.source.size
        return "return"


def _usual_range(statistics: Array) -> UsualRange:
    return UsualRange(statistics[MEAN], np.sqrt(statistics[VARIANCE]))
