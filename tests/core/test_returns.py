"""The estimators against slow, literal renderings of the papers' sums."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from a3c.returns import gae, traced_advantages, vtrace

generated = settings(derandomize=True, deadline=None, max_examples=150)
unit, bars = st.floats(0, 1), st.floats(0.2, 3)


@st.composite
def unrolls(draw):
    shape = draw(st.integers(1, 9)), draw(st.integers(1, 3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    log_rhos, rewards, values, next_values = rng.standard_normal((4, *shape))
    kind = rng.choice(3, shape, p=[0.6, 0.2, 0.2])  # goes on, terminates, is truncated
    next_values[:-1] = np.where(kind[:-1] == 0, values[1:], next_values[:-1])
    return log_rhos, (rewards, values, next_values, draw(unit) * (kind != 1), kind != 0)


def cells(array):
    return itertools.product(*map(range, array.shape))


def rest_of_episode(ends, s, b):
    return range(s, next((t + 1 for t in range(s, len(ends)) if ends[t, b]), len(ends)))


@generated
@given(unrolls(), unit)
def test_gae_is_the_discounted_sum_of_errors(unroll, lam):
    r, v, next_v, discounts, ends = steps = unroll[1]
    found = gae(*steps, lam=lam)
    for s, b in cells(r):
        terms = [
            math.prod(discounts[s:t, b])
            * lam ** (t - s)
            * (r[t, b] + discounts[t, b] * next_v[t, b] - v[t, b])
            for t in rest_of_episode(ends, s, b)
        ]
        assert_allclose(found[s, b], sum(terms), atol=1e-9)


@generated
@given(unrolls(), unit, bars, bars, bars)
def test_vtrace_is_equation_1_of_the_paper(unroll, lam, rho_bar, c_bar, pg_rho_bar):
    log_rhos, (r, v, next_v, discounts, ends) = unroll
    ratios, expected = np.exp(log_rhos), v.copy()
    for s, b in cells(r):
        for t in rest_of_episode(ends, s, b):
            trace = math.prod(discounts[i, b] * lam * min(c_bar, ratios[i, b]) for i in range(s, t))
            expected[s, b] += (
                trace * min(rho_bar, ratios[t, b]) * (r[t, b] + discounts[t, b] * next_v[t, b] - v[t, b])
            )
    targets, advantages = vtrace(
        log_rhos, *unroll[1], rho_bar=rho_bar, c_bar=c_bar, pg_rho_bar=pg_rho_bar, lam=lam
    )
    assert_allclose(targets, expected, atol=1e-9)
    for s, b in cells(r):
        following = next_v[s, b] if ends[s, b] or s == len(r) - 1 else expected[s + 1, b]
        wanted = min(pg_rho_bar, ratios[s, b]) * (r[s, b] + discounts[s, b] * following - v[s, b])
        assert_allclose(advantages[s, b], wanted, atol=1e-9)


@generated
@given(unrolls())
def test_vtrace_on_policy_is_the_n_step_return(unroll):
    r, _, next_v, discounts, ends = steps = unroll[1]
    targets, _ = vtrace(np.zeros_like(r), *steps)
    for s, b in cells(r):
        times = rest_of_episode(ends, s, b)
        bootstrap = math.prod(discounts[s : times.stop, b]) * next_v[times[-1], b]
        assert_allclose(
            targets[s, b], sum(math.prod(discounts[s:t, b]) * r[t, b] for t in times) + bootstrap, atol=1e-9
        )


@generated
@given(unrolls(), unit)
def test_traced_advantages_on_policy_are_gae(unroll, lam):
    targets, _ = vtrace(np.zeros_like(unroll[0]), *unroll[1], lam=lam)
    assert_allclose(traced_advantages(targets, *unroll[1], lam=lam), gae(*unroll[1], lam=lam), atol=1e-9)


def test_the_episode_after_a_truncation_changes_nothing_before_it():
    log_rhos, r, v, next_v = np.random.default_rng(0).standard_normal((4, 6, 1))
    discounts, ends = np.full((6, 1), 0.9), np.arange(6)[:, None] == 2

    def estimates(shift):
        later = shift * (np.arange(6)[:, None] > 2)
        steps = r + later, v - later, next_v + 2 * later, discounts, ends
        return np.hstack([gae(*steps, lam=0.9), *vtrace(log_rhos, *steps)])

    assert (estimates(0)[:3] == estimates(100)[:3]).all()
    assert (estimates(0)[3:] != estimates(100)[3:]).all()
