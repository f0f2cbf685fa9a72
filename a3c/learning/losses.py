"""A rollout as the current policy sees it, and the actor-critic loss that A3C, A2C and IMPALA share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from a3c.algorithms.shared import ActorCriticSettings
from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import TASK
from a3c.learning.vtrace import traced_advantages, vtrace
from a3c.networks.base import Memory
from a3c.policies.interface import Evaluation
from a3c.policies.network_policy import NetworkPolicy

Stats = dict[str, float]
Scalar = float | Array


class Transitions(NamedTuple):
    """The `[T, B]` arguments of the estimators in `a3c.returns`, in their order."""

    rewards: Array
    values: Array
    next_values: Array
    discounts: Array
    ends: Array


@dataclass(frozen=True)
class EvaluatedRollout:
    """A rollout run through the current policy. Per-sample arrays have N = T * B rows, time-major."""

    observations: Arrays
    actions: Array
    memory: Memory | None
    valid: Array
    evaluation: Evaluation
    log_rhos: Array  # [T, B]: log(current policy / the policy that acted)
    transitions: Transitions
    prepared: Arrays  # in place of `observations`, for further passes in the same update


def evaluate_rollout(
    policy: NetworkPolicy, rollout: Rollout, config: Config, *, gradient: bool = True
) -> EvaluatedRollout:
    grid, ends, valid = rollout.rewards.shape, rollout.ends, rollout.valid
    observations = {name: x[:-1].reshape(-1, *x.shape[2:]) for name, x in rollout.observations.items()}
    tasks = rollout.tasks
    if config.popart_tasks:
        observations[TASK] = np.tile(tasks, len(valid))
    actions = rollout.actions.reshape(valid.size, -1)
    memory = Memory(rollout.state, ends) if policy.network.state_size else None
    prepared = policy.normalizer.with_prepared_images(observations)
    forward = policy.forward(prepared, memory, gradient=gradient)
    evaluation = policy.evaluate(forward, observations, actions)
    values = evaluation.values.reshape(grid)
    next_values = _next_values(policy, rollout, values, forward.states)
    rewards = np.clip(rollout.rewards, -1, 1) if config.clip_rewards else rollout.rewards
    discounts = np.float32(config.gamma) * (valid & ~rollout.terminated)
    rewards = policy.normalizer.scaled_rewards(rewards, discounts, tasks, config.reward_scale)
    # An invalid step gets an error of 0, so the step before it bootstraps from the last good observation.
    transitions = Transitions(np.where(valid, rewards, values), values, next_values, discounts, ends)
    log_rhos = evaluation.log_probs.reshape(grid) - rollout.log_probs
    return EvaluatedRollout(
        observations, actions, memory, valid.ravel(), evaluation, log_rhos, transitions, prepared
    )


replay = evaluate_rollout  # its public name


def actor_critic_gradient(
    evaluated: EvaluatedRollout, targets: Array, advantages: Array, settings: ActorCriticSettings
) -> tuple[Array, Stats]:
    """The gradient of mean(-A log pi + value_weight (V - target)^2 - entropy_weight H)."""
    log_probs, entropies, values, backward = evaluated.evaluation
    weights = evaluated.valid / np.float32(np.count_nonzero(evaluated.valid) or 1)
    advantages, errors = advantages.ravel(), values - targets.ravel()
    gradient = backward(
        log_probs=-weights * advantages,
        entropies=-settings.entropy * weights,
        values=2 * settings.value_weight * weights * errors,
    )
    policy_loss, value_loss = -weights @ (advantages * log_probs), weights @ (errors * errors)
    return gradient, loss_stats(
        policy_loss, value_loss, weights @ entropies, settings.value_weight, settings.entropy
    )


def loss_stats(
    policy_loss: Scalar, value_loss: Scalar, entropy: Scalar, value_weight: float, entropy_weight: float
) -> Stats:
    total = policy_loss + value_weight * value_loss - entropy_weight * entropy
    losses = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, "total_loss": total}
    return {name: float(value) for name, value in losses.items()}


def off_policy_estimates(
    evaluated: EvaluatedRollout, settings: ActorCriticSettings
) -> tuple[Array, Array, Array]:
    """Per-sample value targets, advantages and weights, for rules that reuse a batch that may lag.

    The ratio to the policy that acted goes into the weight alone, so that it counts once. At lag 0 the
    advantages are GAE's and every valid weight is 1.
    """
    lam = settings.gae_lambda
    targets, _ = vtrace(
        evaluated.log_rhos, *evaluated.transitions, rho_bar=settings.rho_bar, c_bar=settings.c_bar, lam=lam
    )
    advantages = traced_advantages(targets, *evaluated.transitions, lam=lam)
    return (
        targets.ravel(),
        advantages.ravel(),
        np.exp(np.minimum(evaluated.log_rhos.ravel(), 0)) * evaluated.valid,
    )


def standardize(advantages: Array, weights: Array) -> Array:
    """Mean 0 and variance 1 over the samples that count."""
    counted = advantages[weights > 0]
    return (advantages - counted.mean()) / (counted.std() + 1e-8) if len(counted) > 1 else advantages


def _next_values(policy: NetworkPolicy, rollout: Rollout, values: Array, states: Array) -> Array:
    """The value of each step's true successor: one extra pass, over the last and the final observations."""
    length, envs = values.shape
    columns, times = np.nonzero(rollout.truncated.T)
    final = rollout.final_observations
    successors = {name: np.concatenate([x[-1], final[name]]) for name, x in rollout.observations.items()}
    if "task" in rollout.columns:
        successors[TASK] = np.concatenate([rollout.tasks, rollout.tasks[columns]])
    memory = None
    if policy.network.state_size:
        states = states.reshape(length, envs, -1)
        carried = np.concatenate([states[-1], states[times, columns]])
        memory = Memory(carried, np.zeros((1, len(carried)), bool))
    extra = policy.forward(successors, memory, gradient=False).values
    next_values = np.concatenate([values[1:], extra[None, :envs]])
    next_values[times, columns] = extra[envs:]
    return next_values
