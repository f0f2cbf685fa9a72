"""Proximal policy optimisation (Schulman et al. 2017) on any `Policy`, usable without the rest of a3c."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from a3c.algorithms.ppo import SurrogateSettings
from a3c.arrays import Array
from a3c.config.fields import setting, validate
from a3c.errors import UsageError
from a3c.learning.losses import Stats, loss_stats, standardize
from a3c.learning.optim import Adam, Optimizer
from a3c.networks.base import Memory
from a3c.policies.distributions import Categorical
from a3c.policies.interface import Evaluation, Observations, Policy, take

INITIAL_BETA = 0.2
EvaluateFn = Callable[..., Evaluation]


@dataclass(frozen=True, kw_only=True)
class PPOConfig(SurrogateSettings):
    """The settings of a `PPOTrainer`: those of PPO's objective, and these."""

    lr: float = setting(3e-4, "learning rate", low=0)
    epochs: int = setting(10, "passes over a batch", low=1)
    minibatch: int = setting(64, "samples per gradient", low=1)
    gamma: float = setting(0.99, "for the caller's advantages", low=0, high=1)
    gae_lambda: float = setting(0.95, "for the caller's advantages", low=0, high=1)
    vf_coef: float = setting(0.5, "weight of the squared value error", low=0)
    ent_coef: float = setting(0.01, "weight of the entropy bonus", low=0)
    max_grad_norm: float = setting(0.5, "cap on each gradient's norm", positive=True)
    target_kl: float | None = setting(0.01, "the update stops past it", positive=True)
    seed: int = setting(0, "of the shuffling", low=0)

    def __post_init__(self) -> None:
        validate(self)


@dataclass(frozen=True)
class TrainingStats:
    """Means over the minibatches that were evaluated; `updates` counts those that were applied."""

    policy_loss: float
    value_loss: float
    total_loss: float
    entropy: float
    clip_fraction: float
    approx_kl: float
    explained_variance: float
    updates: int


class EntropyCollapse(RuntimeError):
    """The policy has stopped exploring. The update that tripped the guard was applied, with these `stats`."""

    def __init__(self, message: str, stats: TrainingStats) -> None:
        super().__init__(message)
        self.stats = stats


class Samples(NamedTuple):
    """What PPO knows of each step before the update, one row per step."""

    old_log_probs: Array
    old_values: Array
    advantages: Array
    returns: Array
    weights: Array


class PPOTrainer:
    """Updates a policy in place, by several epochs of minibatches on each batch that it is given."""

    def __init__(self, config: PPOConfig, policy: Policy, optimizer: Optimizer | None = None) -> None:
        self.config = config
        self.policy = policy
        self.optimizer = optimizer or Adam(policy.layout.size)
        self.lr = config.lr  # the caller may anneal it
        self.beta = INITIAL_BETA
        self.total_steps = 0
        self.total_episodes = 0
        self._collapsed_updates = 0
        self._rng = np.random.default_rng(config.seed)

    def increment_episodes(self, n: int = 1) -> None:
        self.total_episodes += n

    def train_step(
        self,
        observations: Observations,
        actions: Array,
        old_log_probs: Array,
        old_values: Array,
        advantages: Array,
        returns: Array,
        evaluate_fn: EvaluateFn | None = None,
        *,
        weights: Array | None = None,
        memory: Memory | None = None,
    ) -> TrainingStats:
        """One update. `weights` scale each sample's loss; with `memory`, minibatches are whole sequences."""
        config, actions = self.config, np.asarray(actions)
        observations = observations if isinstance(observations, dict) else np.asarray(observations)
        weights = np.ones(len(actions)) if weights is None else weights
        samples = _samples(observations, actions, old_log_probs, old_values, advantages, returns, weights)
        evaluate: EvaluateFn = self.policy.evaluate_actions
        if evaluate_fn:
            evaluate = functools.partial(evaluate_fn, self.policy)
        kl_limit = config.target_kl or math.inf
        if config.objective == "adaptive-kl":  # beta grows only past 1.5 times the target, so allow more
            kl_limit *= 4
        history, steps_before = [], self.total_steps
        for rows, own_memory in minibatches(len(actions), memory, config.minibatch, config.epochs, self._rng):
            evaluation = Evaluation(*evaluate(take(observations, rows), actions[rows], *own_memory))
            gradient, stats = self.loss_gradient(evaluation, Samples(*(column[rows] for column in samples)))
            history.append(stats)
            if stats["approx_kl"] > kl_limit:
                break
            self.policy.add(self.optimizer.delta(gradient, self.lr, config.max_grad_norm))
            self.total_steps += 1
        self._adapt_beta(history[-1]["approx_kl"])
        means = {name: sum(stats[name] for stats in history) / len(history) for name in history[0]}
        result = TrainingStats(
            **means, explained_variance=_explained_variance(samples), updates=self.total_steps - steps_before
        )
        self._guard_exploration(take(observations, rows), result)
        return result

    def loss_gradient(self, evaluation: Evaluation, samples: Samples) -> tuple[Array, Stats]:
        """The gradient of surrogate + vf_coef * value loss - ent_coef * entropy, as weighted means."""
        config, advantages = self.config, samples.advantages
        counted = (samples.weights > 0) / np.float32(np.count_nonzero(samples.weights) or 1)
        weights = samples.weights * counted
        log_ratios = np.minimum(evaluation.log_probs - samples.old_log_probs, 20.0)
        ratios = np.exp(log_ratios)
        kl = ratios - 1 - log_ratios
        plain = -ratios * advantages
        if config.objective == "clip":
            surrogate = np.maximum(plain, -np.clip(ratios, 1 - config.clip, 1 + config.clip) * advantages)
            d_log_probs = np.where(plain < surrogate, 0, plain)  # where the clip binds, there is no gradient
        else:
            surrogate, d_log_probs = plain + self.beta * kl, plain + self.beta * (ratios - 1)
        errors = d_values = evaluation.values - samples.returns
        if config.value_clip is not None:
            moved = evaluation.values - samples.old_values
            clipped = errors - (moved - np.clip(moved, -config.value_clip, config.value_clip))
            binds = np.abs(clipped) > np.abs(errors)
            errors, d_values = np.where(binds, clipped, errors), np.where(binds, 0, errors)
        gradient = evaluation.backward(
            weights * d_log_probs, -config.ent_coef * weights, 2 * config.vf_coef * weights * d_values
        )
        losses = weights @ surrogate, weights @ (errors * errors), counted @ evaluation.entropies
        return gradient, loss_stats(*losses, config.vf_coef, config.ent_coef) | {
            "approx_kl": float(weights @ kl),
            "clip_fraction": float(counted @ (np.abs(ratios - 1) > config.clip)),
        }

    def _adapt_beta(self, kl: float) -> None:
        if self.config.objective == "adaptive-kl" and (target := self.config.target_kl):
            if kl > 1.5 * target:
                self.beta *= 2
            elif kl < target / 1.5:
                self.beta /= 2
            self.beta = min(max(self.beta, 1e-6), 1e6)  # from 0 or infinity it could not return

    def _guard_exploration(self, observations: Observations, stats: TrainingStats) -> None:
        distribution = self.policy.get_action_distribution(observations)
        level = stats.entropy if isinstance(distribution, Categorical) else distribution.exploration()
        self._collapsed_updates = self._collapsed_updates + 1 if level < self.config.collapse_below else 0
        if self._collapsed_updates >= self.config.collapse_updates:
            raise EntropyCollapse(
                f"entropy collapse: the policy's entropy (a Gaussian's sigma) is {level:.3g}, and has been "
                f"under {self.config.collapse_below:g} for {self._collapsed_updates} updates",
                stats,
            )


def minibatches(
    count: int, memory: Memory | None, size: int, epochs: int, rng: np.random.Generator
) -> Iterator[tuple[Array, list[Memory]]]:
    """The rows of each. With `memory` they are whole sequences, and their part of it comes too."""
    parts = max(1, round(count / size))  # even parts: a tiny last one would be all noise
    for _ in range(epochs):
        if memory is None:
            yield from ((rows, []) for rows in np.array_split(rng.permutation(count), parts))
            continue
        grid = np.arange(count).reshape(len(memory.ends), -1)
        sequences = rng.permutation(len(memory.state))
        for columns in np.array_split(sequences, min(parts, len(sequences))):
            yield grid[:, columns].ravel(), [Memory(memory.state[columns], memory.ends[:, columns])]


def _samples(observations: Observations, actions: Array, *columns: Array) -> Samples:
    samples = Samples(*(np.asarray(column, np.float32) for column in columns))
    arrays = observations.values() if isinstance(observations, dict) else [observations]
    if not len(actions) or any(len(array) != len(actions) for array in arrays):
        raise UsageError("observations and actions must have the same number of rows, and at least one")
    for name, column in samples._asdict().items():
        if column.shape != (len(actions),):
            raise UsageError(f"{name} has shape {column.shape}, but there are {len(actions)} actions")
    return samples._replace(advantages=standardize(samples.advantages, samples.weights))


def _explained_variance(samples: Samples) -> float:
    counted = samples.weights > 0
    spread = samples.returns[counted].var() if counted.any() else 0.0
    return float(1 - (samples.returns - samples.old_values)[counted].var() / spread) if spread else 0.0
