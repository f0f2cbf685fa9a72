"""PopArt (Hessel et al. 2019): each task's value is learned in units of that task's own returns.

The network has one output n per task, and the value is mean + spread * n. Errors and advantages then have a
like size in every task, whatever it pays. The mean and the spread are those of the discounted returns that
were paid, where the paper takes bootstrapped targets; so they are right before the network has learned.
"""

import math

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.networks.base import Forward
from a3c.policies.normalize import (
    COUNT,
    MEAN,
    MIN_SPREAD,
    VARIANCE,
    Normalizer,
    make_room_for,
    moments_of,
    spread_of,
)

VALUE_WEIGHT, VALUE_BIAS = "value_head.weight", "value_head.bias"


class PopArtNormalizer(Normalizer):
    """Its statistics have a column for each task's return, before the last, which is for all of them."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self._count = config.popart_tasks
        self._columns = slice(-1 - self._count, -1)
        super().__init__(config, spaces, return_columns=self._count + 1)

    def load(self, statistics: Array) -> None:
        super().load(statistics)
        self._means, spreads = self._means_and_spreads(statistics)
        self._scales = 1 / np.where(spreads > MIN_SPREAD, spreads, 1)

    def load_if_empty(self, moments: Array) -> None:
        """A task may be missing from the first batches."""
        self.load(np.where(self.statistics[COUNT] > 0, self.statistics, moments))

    def return_deviation(self, task: int) -> float:
        return math.sqrt(self.statistics[VARIANCE, self._columns][task])

    def reward_scales(self, tasks: Array) -> Array:
        return np.asarray(self._scales[tasks])

    def scaled_rewards(self, rewards: Array, discounts: Array, tasks: Array, factor: float) -> Array:
        """From v = r + discount * v' follows n = (r - (1 - discount) * mean) / spread + discount * n'.

        So with these rewards, any estimator works on the network's outputs as it would on values.
        """
        shifted = rewards - (1 - discounts) * self._means[tasks]
        return self.bound_rewards(factor * self._scales[tasks] * shifted, factor).astype(np.float32)

    def preserve_values(self, before: Array, after: Array, parameters: Arrays, factor: float) -> None:
        """Changes the last layer in place, so that the new statistics leave every value as it was."""
        if VALUE_WEIGHT not in parameters:  # a replay algorithm only scales its rewards
            return
        (old_means, old), (means, new) = self._means_and_spreads(before), self._means_and_spreads(after)
        known = (old > MIN_SPREAD) & (new > MIN_SPREAD)  # before that, the outputs stood for nothing
        ratios = old[known] / new[known]
        parameters[VALUE_WEIGHT][known] *= ratios[:, None]
        parameters[VALUE_BIAS][known] *= ratios
        parameters[VALUE_BIAS][known] += factor * (old_means - means)[known] / new[known]

    def measure_samples(self, samples: Array) -> Array:
        moments = super().measure_samples(samples)
        own, known = moments[:, self._columns], self.statistics[:, self._columns]
        for task, is_own in enumerate(samples[:, self._columns].T):
            returns = samples[is_own > 0, -1:]
            own[:, task] = moments_of(returns)[:, 0]
            if len(returns):
                make_room_for(float(np.abs(returns).max()), known[:, task], own[:, task])
        return moments

    def _return_columns(self, rollout: Rollout) -> Array:
        """In samples, the tasks' columns say which task each step is of."""
        flags = np.eye(self._count, dtype=np.float32)[np.tile(rollout.tasks, len(rollout.valid))]
        return np.hstack([flags, super()._return_columns(rollout)])

    def _means_and_spreads(self, statistics: Array) -> tuple[Array, Array]:
        own = statistics[:, self._columns]
        return own[MEAN], np.array(list(map(spread_of, own[MEAN], own[VARIANCE])))


def with_own_values(forward: Forward, tasks: Array) -> Forward:
    """From a pass with `[N, K]` values to one in which each sample has only that of its own task."""
    own = np.arange(len(tasks)), tasks

    def backward(d_outputs: Array | None, d_values: Array | None) -> Array:
        if d_values is None:
            return forward.backward(d_outputs, None)
        d_all = np.zeros_like(forward.values)
        d_all[own] = d_values
        return forward.backward(d_outputs, d_all)

    return forward._replace(values=forward.values[own], backward=backward)


def for_other_tasks(parameters: Arrays, statistics: Array, had: int, has: int) -> tuple[Arrays, Array]:
    """For `--init-from` a run with another number of tasks. The policy stays, and the values start at 0."""
    parameters = dict(parameters)
    for name in parameters.keys() & {VALUE_WEIGHT, VALUE_BIAS}:
        parameters[name] = np.zeros((has or 1, *parameters[name].shape[1:]), np.float32)
    return parameters, np.hstack([statistics[:, : -1 - had], np.zeros((3, has)), statistics[:, -1:]])
