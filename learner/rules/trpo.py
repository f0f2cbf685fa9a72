"""TRPO (Schulman et al. 2015): conjugate gradients on the damped Fisher matrix, then a line search."""

import math
from collections.abc import Callable

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.learner.rules.natural import NaturalRule, sampled_kl
from a3c.learning.losses import EvaluatedRollout
from a3c.learning.optim import Optimizer
from a3c.policies.interface import take
from a3c.policies.network_policy import NetworkPolicy

ITERATIONS = HALVINGS = 10
MAX_SCORE_ENTRIES = 2**26  # 256 MB; a larger batch is subsampled
MIN_SCORE_ROWS = 256


class Trpo(NaturalRule):
    """Finds the natural gradient by conjugate gradients, and halves the step until it keeps within its KL."""

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        if policy.layout.size > (limit := MAX_SCORE_ENTRIES // MIN_SCORE_ROWS):
            raise UsageError(
                f"--algo trpo supports up to {limit} parameters; this network has {policy.layout.size}"
            )

    def step_policy(
        self, evaluated: EvaluatedRollout, coefficients: Array, ascent: Array, radius: float
    ) -> None:
        rows = self.rng.permutation(np.flatnonzero(evaluated.valid))[: MAX_SCORE_ENTRIES // len(ascent)]
        scores = self.policy.score_matrix(take(evaluated.observations, rows), evaluated.actions[rows])

        def fisher_times(vector: Array) -> Array:
            return np.asarray((scores @ vector) @ scores / len(rows) + self.settings.damping * vector)

        direction = conjugate_gradients(fisher_times, ascent)
        step = direction * math.sqrt(2 * radius / (direction @ fisher_times(direction) + 1e-30))
        start = self.policy.network.parameters.copy()
        for halvings in range(HALVINGS + 1):
            self.policy.network.load(start + step / 2**halvings)
            log_ratios = self.log_ratios(evaluated)
            if (
                sampled_kl(log_ratios)[evaluated.valid].mean() <= radius
                and coefficients @ np.expm1(log_ratios) > 0
            ):
                return
        self.policy.network.load(start)


def conjugate_gradients(times: Callable[[Array], Array], b: Array) -> Array:
    """Approximately solves A x = b, given only the product with A."""
    x, residual, direction = np.zeros_like(b), b, b
    for _ in range(ITERATIONS):
        if (error := float(residual @ residual)) < 1e-14:
            break
        product = times(direction)
        rate = error / float(direction @ product)
        x, residual = x + rate * direction, residual - rate * product
        direction = residual + float(residual @ residual) / error * direction
    return x
