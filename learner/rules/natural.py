"""What the natural-gradient rules share: the policy gradient before it is preconditioned, and the critic."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from a3c.algorithms.trpo import NaturalSettings
from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.errors import NonFinite
from a3c.learner.rules import Rule
from a3c.learning.losses import (
    EvaluatedRollout,
    Stats,
    evaluate_rollout,
    loss_stats,
    off_policy_estimates,
    standardize,
)
from a3c.policies.interface import take


class NaturalRule(Rule):
    """Moves the policy by a natural-gradient step, which a subclass finds, and then fits the critic."""

    settings: NaturalSettings

    @abstractmethod
    def step_policy(
        self, evaluated: EvaluatedRollout, coefficients: Array, ascent: Array, radius: float
    ) -> None:
        """Move the policy along the natural form of `ascent`, by a KL of at most `radius`."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.config.seed)

    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        config, settings = self.config, self.settings
        before = self.policy.network.parameters.copy()
        evaluated = evaluate_rollout(self.policy, batch, config)
        targets, advantages, weights = off_policy_estimates(evaluated, settings)
        log_probs, entropies, values, backward = evaluated.evaluation
        mean = evaluated.valid / np.float32(batch.steps)
        coefficients = mean * weights * standardize(advantages, weights)
        ascent = backward(log_probs=coefficients, entropies=settings.entropy * mean)
        if not np.isfinite(ascent).all():
            raise NonFinite("the gradient is not finite")
        # With random coefficients, the gradient is 0 only where no sample has a score.
        critic_only = backward(log_probs=self.rng.standard_normal(len(mean))) == 0
        radius = settings.target_kl * lr / config.lr if lr else 0.0  # annealed as the rate is
        self.step_policy(evaluated, coefficients, ascent, radius)
        kl = mean @ sampled_kl(self.log_ratios(evaluated))
        self._fit_critic(evaluated, targets, critic_only, lr)
        losses = -coefficients @ log_probs, mean @ (values - targets) ** 2, mean @ entropies
        stats = loss_stats(*losses, settings.value_weight, settings.entropy) | {"approx_kl": float(kl)}
        return self.policy.network.parameters - before, stats

    def log_ratios(self, evaluated: EvaluatedRollout) -> Array:
        """Of the policy as it is now to the policy as it was when the update began."""
        now = self.policy.evaluate_actions(evaluated.observations, evaluated.actions).log_probs
        return np.asarray(np.minimum(now - evaluated.evaluation.log_probs, 20.0))

    def _fit_critic(self, evaluated: EvaluatedRollout, targets: Array, critic_only: Array, lr: float) -> None:
        """The critic has no score, so it takes optimiser steps, on weights that the policy does not use."""
        valid = np.flatnonzero(evaluated.valid)
        for _ in range(self.settings.epochs):
            for rows in np.array_split(
                self.rng.permutation(valid), max(1, len(valid) // self.settings.minibatch)
            ):
                _, _, values, backward = self.policy.evaluate_actions(
                    take(evaluated.observations, rows), evaluated.actions[rows]
                )
                gradient = backward(
                    values=2 * self.settings.value_weight * (values - targets[rows]) / len(rows)
                )
                self.policy.add(critic_only * self.optimizer.delta(gradient, lr, self.config.max_grad_norm))


def sampled_kl(log_ratios: Array) -> Array:
    return np.expm1(log_ratios) - log_ratios
