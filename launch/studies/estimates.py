"""What a few seeds say about a setting, after Agarwal et al. 2021. Runs lie along the first axis."""

import numpy as np

from a3c.arrays import Array

RESAMPLES = 10_000


def interquartile_mean(scores: Array) -> Array:
    """The mean without the best and the worst quarter of the runs, rounded down."""
    cut = len(scores) // 4
    return np.asarray(np.sort(scores, axis=0)[cut : len(scores) - cut].mean(axis=0))


def resampled(scores: Array, seed: int = 0, count: int = RESAMPLES) -> Array:
    """The interquartile means of `count` draws with replacement, each of as many runs as there are."""
    draws = np.random.default_rng(seed).integers(len(scores), size=(len(scores), count))
    return interquartile_mean(scores[draws])


def interval(estimates: Array) -> tuple[Array, Array]:
    """The middle 95% of them."""
    low, high = np.percentile(estimates, [2.5, 97.5], axis=0)
    return low, high
