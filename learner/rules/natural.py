"""What the natural-gradient rules share: the policy gradient before it is preconditioned, and the critic."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.errors import NonFinite
from a3c.learner.rules import Rule
from a3c.learning.losses import Replay, Stats, loss_stats, off_policy_estimates, replay, standardize
from a3c.policies.interface import take


class NaturalRule(Rule):
    @abstractmethod
    def step_policy(self, seen: Replay, coefficients: Array, ascent: Array, radius: float) -> None:
        """Move the policy along the natural form of `ascent`, by a KL of at most `radius`."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.config.seed)

    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        config, before = self.config, self.policy.network.parameters.copy()
        seen = replay(self.policy, batch, config)
        targets, advantages, weights = off_policy_estimates(seen, config)
        log_probs, entropies, values, backward = seen.evaluation
        mean = seen.valid / np.float32(batch.steps)
        coefficients = mean * weights * standardize(advantages, weights)
        ascent = backward(log_probs=coefficients, entropies=config.entropy * mean)
        if not np.isfinite(ascent).all():
            raise NonFinite("the gradient is not finite")
        # With random coefficients, the gradient is 0 only where no sample has a score.
        critic_only = backward(log_probs=self.rng.standard_normal(len(mean))) == 0
        self.step_policy(seen, coefficients, ascent, config.target_kl * lr / config.lr if lr else 0.0)
        kl = mean @ sampled_kl(self.log_ratios(seen))
        self._fit_critic(seen, targets, critic_only, lr)
        losses = -coefficients @ log_probs, mean @ (values - targets) ** 2, mean @ entropies
        stats = loss_stats(*losses, config.value_weight, config.entropy) | {"approx_kl": float(kl)}
        return self.policy.network.parameters - before, stats

    def log_ratios(self, seen: Replay) -> Array:
        """Of the policy as it is now to the policy as it was when the update began."""
        now = self.policy.evaluate_actions(seen.observations, seen.actions).log_probs
        return np.asarray(np.minimum(now - seen.evaluation.log_probs, 20.0))

    def _fit_critic(self, seen: Replay, targets: Array, critic_only: Array, lr: float) -> None:
        """The critic has no score, so it takes optimiser steps, on weights that the policy does not use."""
        valid = np.flatnonzero(seen.valid)
        for _ in range(self.config.epochs):
            for rows in np.array_split(
                self.rng.permutation(valid), max(1, len(valid) // self.config.minibatch)
            ):
                _, _, values, backward = self.policy.evaluate_actions(
                    take(seen.observations, rows), seen.actions[rows]
                )
                gradient = backward(
                    values=2 * self.config.value_weight * (values - targets[rows]) / len(rows)
                )
                self.policy.add(critic_only * self.optimizer.delta(gradient, lr, self.config.max_grad_norm))


def sampled_kl(log_ratios: Array) -> Array:
    return np.expm1(log_ratios) - log_ratios
