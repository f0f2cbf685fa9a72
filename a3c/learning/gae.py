"""Generalised advantage estimation. `a3c.returns` explains the arguments."""

import numpy as np

from a3c.arrays import Array


def gae(
    rewards: Array, values: Array, next_values: Array, discounts: Array, ends: Array, *, lam: float
) -> Array:
    """Advantages A_t = delta_t + gamma lam A_t+1 (Schulman et al. 2016, eq. 16)."""
    errors = rewards + discounts * next_values - values
    return sum_backwards(errors, lam * discounts * np.logical_not(ends))


def sum_backwards(terms: Array, decays: Array) -> Array:
    sums = np.array(terms, np.result_type(terms, decays))
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += decays[t] * sums[t + 1]
    return sums
