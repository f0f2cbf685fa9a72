"""Quantile regression (Dabney et al. 2018). Quantiles of the return teach a critic more than its mean."""

import numpy as np

from a3c.arrays import Array
from a3c.errors import NonFinite


def pinball_gradient(predicted: Array, targets: Array) -> Array:
    """The gradient of sum_i mean_j u (tau_i - [u < 0]), where u = target_j - predicted_i.

    `predicted` is `[..., N, Q]`, at the levels tau_i = (i + 1/2) / Q. `targets` is `[N, J]`, J < 256.
    """
    if not np.isfinite(targets).all():  # the comparisons below would hide it
        raise NonFinite("a target is not finite")
    count, parts = predicted.shape[-1], targets.shape[-1]
    levels = (np.arange(count, dtype=np.float32) + 0.5) / count
    # NumPy is slow along short axes, so the samples go last while the pairs are compared.
    predicted, targets = np.ascontiguousarray(predicted.mT), np.ascontiguousarray(targets.T)
    above = predicted[..., None, :, :] > targets[:, None]
    counts = above.view(np.uint8).sum(axis=-3, dtype=np.uint8)
    return np.asarray((counts * np.float32(1 / parts) - levels[:, None]).mT)


def squared_error_of_means(predicted: Array, targets: Array) -> float:
    """The loss to report for `[N, Q]` quantiles. Unlike the pinball loss, it is 0 for a perfect critic."""
    errors = (predicted - targets).sum(axis=1) / predicted.shape[1]
    return float(errors @ errors) / len(errors)


def squared_error_gradient(predicted: Array, targets: Array) -> Array:
    """Moves every quantile towards the targets' mean. The shapes are those of `pinball_gradient`.

    A few quantiles cannot tell chances of 70% and 75% apart, and where luck decides, such a gap is all that
    sets the best action apart.
    """
    return np.asarray((predicted - targets.mean(axis=-1, keepdims=True)) / predicted.shape[-1])
