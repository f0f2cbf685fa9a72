"""V-trace: corrects for a policy that has changed since it acted. `a3c.returns` explains the arguments."""

import numpy as np

from a3c.arrays import Array
from a3c.learning.gae import sum_backwards


def vtrace(
    log_rhos: Array,
    rewards: Array,
    values: Array,
    next_values: Array,
    discounts: Array,
    ends: Array,
    *,
    rho_bar: float = 1.0,
    c_bar: float = 1.0,
    pg_rho_bar: float = 1.0,
    lam: float = 1.0,
) -> tuple[Array, Array]:
    """Value targets and policy advantages (Espeholt et al. 2018, section 4). `log_rhos` is log(pi / mu).

    v_t - V_t = rho_t delta_t + gamma c_t (v_t+1 - V_t+1);  advantage_t = rho_t (r_t + gamma v_t+1 - V_t)
    """
    ratios = np.exp(np.minimum(log_rhos, 80.0))  # float32 overflows past exp(88)
    errors = rewards + discounts * next_values - values
    carried = discounts * np.logical_not(ends)
    traces = lam * carried * np.minimum(ratios, c_bar)
    corrections = sum_backwards(np.minimum(ratios, rho_bar) * errors, traces)
    advantages = np.minimum(ratios, pg_rho_bar) * (errors + carried * _next(corrections))
    return values + corrections, advantages


def traced_advantages(
    targets: Array,
    rewards: Array,
    values: Array,
    next_values: Array,
    discounts: Array,
    ends: Array,
    *,
    lam: float,
) -> Array:
    """delta_t + gamma lam (v_t+1 - V_t+1) from V-trace targets, with no ratio. On-policy, this is GAE."""
    errors = rewards + discounts * next_values - values
    return np.asarray(errors + lam * discounts * np.logical_not(ends) * _next(targets - values))


def _next(steps: Array) -> Array:
    return np.concatenate([steps[1:], np.zeros_like(steps[:1])])
