"""Return estimators, as pure functions of time-major `[T, B]` arrays.

`discounts` is gamma, or 0 after a termination. `ends` marks a termination or a truncation: no trace crosses
it. `next_values` is the value of the true next observation, so at a truncation that of the final one.
"""

import numpy as np

from a3c.arrays import Array


def gae(
    rewards: Array, values: Array, next_values: Array, discounts: Array, ends: Array, *, lam: float
) -> Array:
    """Advantages A_t = delta_t + gamma lam A_t+1 (Schulman et al. 2016, eq. 16)."""
    errors = rewards + discounts * next_values - values
    return _sum_backwards(errors, lam * discounts * np.logical_not(ends))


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
    corrections = _sum_backwards(np.minimum(ratios, rho_bar) * errors, traces)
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


def _sum_backwards(terms: Array, decays: Array) -> Array:
    sums = np.array(terms, np.result_type(terms, decays))
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += decays[t] * sums[t + 1]
    return sums


def _next(steps: Array) -> Array:
    return np.concatenate([steps[1:], np.zeros_like(steps[:1])])
