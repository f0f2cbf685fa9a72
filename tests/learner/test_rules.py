import dataclasses

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import a3c
from a3c.learner.rules.natural import sampled_kl
from a3c.learner.rules.rule_learner import build_learner
from a3c.learner.rules.trpo import conjugate_gradients
from a3c.learning.losses import actor_critic_gradient, evaluate_rollout, off_policy_estimates
from a3c.returns import gae, vtrace
from support.parts import collect, shaken


def prepared(algo, **settings):
    config, policy, rollout = collect("CartPole-v1", algo=algo, rollout=32, envs_per_worker=8, **settings)
    return config, policy, rollout, build_learner(config, policy, a3c.Adam(policy.layout.size)).rule


def textbook_gradient(policy, seen, advantages, targets, value_weight, entropy):
    module = policy.network.module
    module.zero_grad()
    logits, values, _ = module({"observation": torch.tensor(seen.observations["observation"])})
    pi = torch.distributions.Categorical(logits=logits)
    policy_loss = -torch.tensor(advantages.ravel()) * pi.log_prob(torch.tensor(seen.actions[:, 0]))
    loss = (
        policy_loss + value_weight * (values - torch.tensor(targets.ravel())) ** 2 - entropy * pi.entropy()
    ).mean()
    loss.backward()
    return policy.layout.flatten({name: p.grad.numpy() for name, p in module.named_parameters()}), loss.item()


def test_a3c_takes_the_gradient_of_its_textbook_loss():
    config, policy, rollout, _ = prepared("a3c", backend="torch", entropy=0.1)
    seen = evaluate_rollout(policy, rollout, config)
    advantages = gae(*seen.transitions, lam=1)
    targets = seen.transitions.values + advantages
    gradient, stats = actor_critic_gradient(seen, targets, advantages, config)
    expected, loss = textbook_gradient(policy, seen, advantages, targets, 0.5, 0.1)
    assert_allclose(gradient, expected, atol=1e-4)
    assert stats["total_loss"] == pytest.approx(loss, rel=1e-4)


def test_impala_takes_the_gradient_of_its_textbook_loss_off_policy():
    config, policy, rollout, rule = prepared("impala", backend="torch", entropy=0.1)
    seen = evaluate_rollout(shaken(policy, seed=5), rollout, config)
    assert np.abs(seen.log_rhos).max() > 0.1
    targets, advantages = vtrace(seen.log_rhos, *seen.transitions, lam=config.gae_lambda)
    assert_allclose(
        rule.gradient(rollout)[0],
        textbook_gradient(policy, seen, advantages, targets, 0.5, 0.1)[0],
        atol=1e-4,
    )


@pytest.mark.parametrize("algo", ["trpo", "acktr"])
def test_natural_rules_start_from_the_textbook_policy_gradient(algo):
    config, policy, rollout, rule = prepared(algo, backend="torch", entropy=0.1)
    seen, given = evaluate_rollout(policy, rollout, config), []
    advantages = gae(*seen.transitions, lam=config.gae_lambda)
    expected, _ = textbook_gradient(
        policy, seen, (advantages - advantages.mean()) / advantages.std(), advantages, 0, 0.1
    )
    rule.step_policy = lambda seen, coefficients, ascent, radius: given.append(ascent)
    rule.update(rollout, config.lr)
    assert_allclose(given[0], -expected, atol=1e-5)


def test_at_lag_zero_asynchronous_ppo_is_plain_ppo_on_gae():
    config, policy, rollout, rule = prepared("ppo")
    seen, start = evaluate_rollout(policy, rollout, config), policy.network.parameters.copy()
    advantages, (log_probs, _, values, _) = (
        gae(*seen.transitions, lam=config.gae_lambda).ravel(),
        seen.evaluation,
    )
    delta, _ = rule.update(rollout, config.lr)
    policy.network.load(start)
    a3c.PPOTrainer(rule.trainer.config, policy).train_step(
        seen.observations, seen.actions, log_probs, values, advantages, values + advantages
    )
    assert np.abs(delta).max() > 1e-3
    assert_allclose(delta, policy.network.parameters - start, atol=1e-5)


def test_lagging_samples_are_weighted_once_by_their_capped_ratio():
    config, policy, rollout, _ = prepared("ppo")
    seen = evaluate_rollout(shaken(policy, seed=5), rollout, config)
    _, advantages, weights = off_policy_estimates(seen, dataclasses.replace(config, gae_lambda=0))
    assert_allclose(weights, np.minimum(1, np.exp(seen.log_rhos)).ravel(), rtol=1e-6)
    assert_allclose(advantages, gae(*seen.transitions, lam=0).ravel())


@pytest.mark.parametrize(("algo", "low", "high"), [("trpo", 0.001, 0.01), ("acktr", 0.001, 0.03)])
def test_a_natural_step_improves_with_trpo_within_the_target_kl_and_acktr_within_three_times(algo, low, high):
    config, policy, rollout, rule = prepared(algo, target_kl=0.01, entropy=0)
    seen = evaluate_rollout(policy, rollout, config)
    targets, advantages, _ = off_policy_estimates(seen, config)
    rule.update(rollout, config.lr)
    log_ratios, values = (
        rule.log_ratios(seen),
        policy.evaluate_actions(seen.observations, seen.actions).values,
    )
    assert low < sampled_kl(log_ratios).mean() <= high
    assert (advantages - advantages.mean()) @ np.expm1(log_ratios) > 0
    assert np.square(values - targets).mean() < np.square(seen.evaluation.values - targets).mean()


def test_trpo_stays_put_when_no_step_improves():
    config, policy, rollout, rule = prepared("trpo")
    seen, start = evaluate_rollout(policy, rollout, config), policy.network.parameters.copy()
    coefficients = np.full(256, -1 / 256) * (seen.actions[:, 0] == 0)
    rule.step_policy(seen, coefficients, -seen.evaluation.backward(coefficients), 0.01)
    assert (policy.network.parameters == start).all()


def test_conjugate_gradients_solve_a_small_system():
    root, b = np.random.default_rng(0).standard_normal((5, 5)), np.arange(5.0)
    matrix = root @ root.T + np.eye(5)
    assert_allclose(conjugate_gradients(matrix.dot, b), np.linalg.solve(matrix, b), atol=1e-6)
