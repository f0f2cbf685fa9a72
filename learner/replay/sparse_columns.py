"""Widens the deviation of observations that are mostly exactly 0, such as contact forces.

Their own deviation is tiny, so standardising turns each rare reading into a spike that drowns the other
inputs. A critic, which is shown the same steps again and again, learns little from those.
"""

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.policies.normalize import COUNT, MEAN, VARIANCE, Normalizer

SPARSE_BELOW = 0.25  # the share of readings that are not 0


class SparseColumns:
    """Gives a sparse column the mean square of its other readings as a variance, which brings them near 1."""

    def __init__(self, normalizer: Normalizer) -> None:
        self._normalizer, self._count = normalizer, 0
        self._not_zero, self._squares = np.zeros((2, normalizer.statistics.shape[1]))

    def measure(self, rollout: Rollout) -> Array:
        samples = self._normalizer.samples(rollout)
        moments = self._normalizer.measure_samples(samples)
        self._count += rollout.steps
        self._not_zero += np.count_nonzero(samples, axis=0)
        self._squares += moments[COUNT] * (moments[VARIANCE] + moments[MEAN] ** 2)
        is_sparse = self._not_zero < SPARSE_BELOW * self._count
        is_sparse[-1] = False  # the return's
        moments[VARIANCE, is_sparse] = self._squares[is_sparse] / np.maximum(self._not_zero[is_sparse], 1)
        return moments
