"""Behaviour cloning: for each kind of head, a loss that makes its greedy action the demonstrated one.

Plain maximum likelihood would also copy a controller's certainty, and the policy would never try anything
else. So each loss leaves it some spread.
"""

import math
from collections.abc import Callable

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import Spaces
from a3c.policies.distributions import MAX_MEAN, Categorical, Gaussian
from a3c.policies.heads import QUANTILES

SIGMA = 0.25  # in half-widths of the action range
OTHER_CHOICES = 0.1  # the chance that is spread evenly over all legal choices
LARGEST_ACTION = 0.98  # a tanh reaches 1 only at infinity, where it could learn nothing more
MARGIN = 0.05  # by which a demonstrated choice must be worth more

# From outputs, demonstrated actions and a mask or None, to each sample's error and d loss / d outputs.
Loss = Callable[[Spaces, Array, Array, Array | None], tuple[Array, Array]]


def stochastic(spaces: Spaces, outputs: Array, actions: Array, mask: Array | None) -> tuple[Array, Array]:
    """Cross-entropy for the choices, and a squared error for the means and the sigmas."""
    errors, gradient = np.zeros(len(outputs)), np.zeros_like(outputs)
    for part, own in enumerate(_columns_by_part(spaces)):
        legal = np.ones_like(outputs[:, own]) if mask is None else mask[:, own] * np.float32(1)
        chosen = np.arange(len(outputs)), actions[:, part].astype(np.intp)
        wanted = OTHER_CHOICES * legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)
        wanted[chosen] += 1 - OTHER_CHOICES
        distribution = Categorical(outputs[:, own], legal > 0)
        gradient[:, own] = (distribution.probs - wanted) * legal
        errors += distribution.mode()[:, 0] != chosen[1]
    if width := spaces.continuous:
        means, sigmas = slice(-2 * width, -width), slice(-width, None)
        bounded = MAX_MEAN * np.tanh(outputs[:, means] / MAX_MEAN)
        gradient[:, means] = np.where(spaces.bounded, bounded, outputs[:, means]) - actions[:, -width:]
        gradient[:, sigmas] = outputs[:, sigmas] - Gaussian.unbounded(SIGMA)
        errors += np.square(gradient[:, means]).sum(axis=1)
    return errors, gradient


def deterministic(spaces: Spaces, outputs: Array, actions: Array, mask: Array | None) -> tuple[Array, Array]:
    """The gradient leaves out the slope of the tanh, so that an output far past a bound can come back."""
    gaps = np.tanh(outputs) - np.clip(actions, -LARGEST_ACTION, LARGEST_ACTION)
    return np.square(gaps).sum(axis=1), gaps


def squashed(spaces: Spaces, outputs: Array, actions: Array, mask: Array | None) -> tuple[Array, Array]:
    means, sigmas = np.hsplit(outputs, 2)
    errors, d_means = deterministic(spaces, means, actions, mask)
    return errors, np.hstack([d_means, sigmas - math.atanh((math.log(SIGMA) + 1) / 3)])


def large_margin(spaces: Spaces, outputs: Array, actions: Array, mask: Array | None) -> tuple[Array, Array]:
    """max_a (Q(a) + margin if a is another) - Q(demonstrated), as in DQfD (Hester et al. 2018)."""
    advantages = outputs[:, QUANTILES:].reshape(len(outputs), -1, QUANTILES).mean(axis=2)
    if mask is not None:
        advantages = np.where(mask, advantages, -np.inf)
    errors, gradient, rows = np.zeros(len(outputs)), np.zeros_like(advantages), np.arange(len(outputs))
    for part, own in enumerate(_columns_by_part(spaces)):
        chosen, values = actions[:, part].astype(np.intp), advantages[:, own].copy()
        errors += values.argmax(axis=1) != chosen
        values[rows, chosen] -= MARGIN
        gradient[rows, own.start + values.argmax(axis=1)] += 1
        gradient[rows, own.start + chosen] -= 1
    d_advantages = np.repeat(gradient / QUANTILES, QUANTILES, axis=1)
    return errors, np.hstack([np.zeros_like(outputs[:, :QUANTILES]), d_advantages])


LOSSES: dict[str, Loss] = {
    "stochastic": stochastic,
    "squashed": squashed,
    "deterministic": deterministic,
    "q": large_margin,
}


def _columns_by_part(spaces: Spaces) -> list[slice]:
    ends = np.cumsum(spaces.choices, dtype=int).tolist()
    return [slice(end - count, end) for end, count in zip(ends, spaces.choices, strict=True)]
