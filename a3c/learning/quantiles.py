"""Quantile regression (Dabney et al. 2018). Quantiles of the return teach a critic more than its mean."""

import numpy as np

from a3c.arrays import Array


def pinball_gradient(predicted: Array, targets: Array) -> Array:
    """The gradient of sum_i mean_j u (tau_i - [u < 0]), where u = target_j - predicted_i.

    `predicted` is `[..., Q]`, at the levels tau_i = (i + 1/2) / Q. `targets` is `[..., J]`.
    """
    count = predicted.shape[-1]
    levels = (np.arange(count, dtype=np.float32) + 0.5) / count
    above = (predicted[..., None] > targets[..., None, :]).astype(np.float32)
    return np.asarray(above @ np.full(targets.shape[-1], 1 / targets.shape[-1], np.float32) - levels)


def squared_error_of_means(predicted: Array, targets: Array) -> float:
    """The loss to report for `[N, Q]` quantiles. Unlike the pinball loss, it is 0 for a perfect critic."""
    errors = (predicted - targets).sum(axis=1) / predicted.shape[1]
    return float(errors @ errors) / len(errors)
