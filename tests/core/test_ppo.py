import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import a3c
from a3c.learning.ppo import Samples
from support.parts import shaken

N = 64


def batch_for(policy):
    rng = np.random.default_rng(0)
    observations = rng.standard_normal((N, 3)).astype(np.float32)
    actions = policy.get_action_distribution(observations).sample(rng)
    log_probs, _, values, _ = policy.evaluate_actions(observations, actions)
    return (
        observations,
        actions,
        log_probs,
        values,
        actions[:, 0] * observations[:, 0],
        observations.sum(axis=1),
    )


def trainer_for(policy, **settings):
    return a3c.PPOTrainer(a3c.PPOConfig(**settings), policy, a3c.Adam(policy.layout.size))


@pytest.mark.parametrize("objective", ["clip", "adaptive-kl"])
@pytest.mark.parametrize("value_clip", [None, 0.2])
def test_the_coefficients_give_the_gradient_of_the_textbook_loss(objective, value_clip):
    policy = shaken(a3c.LinearSoftmaxPolicy(3, 4))
    observations, actions, *columns = batch_for(policy)
    samples = Samples(*np.float32([*columns, np.linspace(0.1, 1, N)]))
    trainer = trainer_for(shaken(policy, 0.3, seed=2), objective=objective, value_clip=value_clip)
    gradient, stats = trainer.loss_gradient(policy.evaluate_actions(observations, actions), samples)

    p = {name: torch.tensor(array, requires_grad=True) for name, array in policy.get_parameters().items()}
    x, (old_log_probs, old_values, advantages, returns, weights) = (
        torch.tensor(observations),
        map(torch.tensor, samples),
    )
    pi = torch.distributions.Categorical(logits=x @ p["policy_head.weight"].T + p["policy_head.bias"])
    values = x @ p["value_head.weight"][0] + p["value_head.bias"]
    r = (pi.log_prob(torch.tensor(actions[:, 0])) - old_log_probs).exp()
    surrogate = -torch.min(r * advantages, r.clamp(0.8, 1.2) * advantages)
    if objective == "adaptive-kl":
        surrogate = -r * advantages + 0.2 * (r - 1 - r.log())
    errors = (values - returns) ** 2
    if value_clip:
        errors = torch.max(errors, (old_values + (values - old_values).clamp(-0.2, 0.2) - returns) ** 2)
    (weights * (surrogate + 0.5 * errors - 0.01 * pi.entropy())).mean().backward()

    assert 0.1 < stats["clip_fraction"] < 0.9
    assert_allclose(
        gradient, policy.layout.flatten({name: t.grad.numpy() for name, t in p.items()}), atol=1e-5
    )


def test_a_step_goes_through_every_epoch_and_learns():
    policy = a3c.LinearSoftmaxPolicy(3, 2)
    trainer, batch = trainer_for(policy, lr=0.01, epochs=5, minibatch=16, target_kl=10), batch_for(policy)
    stats = trainer.train_step(*batch)
    trainer.increment_episodes(3)
    assert (stats.updates, trainer.total_steps, trainer.total_episodes) == (20, 20, 3)
    assert stats.total_loss == pytest.approx(
        stats.policy_loss + 0.5 * stats.value_loss - 0.01 * stats.entropy
    )
    assert stats.explained_variance == pytest.approx(
        1 - np.var(batch[5] - batch[3]) / np.var(batch[5]), abs=1e-5
    )
    assert policy.get_action_distribution(np.float32([[1, 0, 0]])).probs[0, 1] > 0.55


def test_advantages_are_normalised():
    results = []
    for scale, shift in ((1, 0), (1000, 50)):
        policy = a3c.LinearSoftmaxPolicy(3, 2)
        *first, advantages, returns = batch_for(policy)
        trainer_for(policy).train_step(*first, advantages * scale + shift, returns)
        results.append(policy.network.parameters)
    assert_allclose(*results, atol=1e-5)


def test_the_kl_stop_ends_the_whole_update():
    policy, calls = a3c.LinearSoftmaxPolicy(3, 2), []

    def evaluate_fn(given, observations, actions):
        calls.append(len(actions))
        return tuple(given.evaluate_actions(observations, actions))

    stats = trainer_for(policy, lr=0.5, minibatch=16).train_step(*batch_for(policy), evaluate_fn)
    assert (stats.updates, calls) == (1, [16, 16])


@pytest.mark.parametrize(("lr", "beta"), [(0.5, 0.4), (1e-6, 0.1)])
def test_beta_follows_the_kl(lr, beta):
    policy = a3c.LinearSoftmaxPolicy(3, 2)
    trainer = trainer_for(policy, objective="adaptive-kl", lr=lr)
    trainer.train_step(*batch_for(policy))
    assert trainer.beta == beta


def test_the_entropy_guard_trips_at_the_third_update_in_a_row():
    policy = a3c.LinearSoftmaxPolicy(3, 2)
    trainer = trainer_for(policy, lr=0)
    for shift in (20, 0, -20, 20, 0):  # two collapsed updates, a healthy one, and two more
        policy.update_parameters({"policy_head.bias": np.array([shift, 0])})
        trainer.train_step(*batch_for(policy))
    with pytest.raises(a3c.EntropyCollapse, match="for 3 updates"):
        trainer.train_step(*batch_for(policy))


def test_for_a_gaussian_the_guard_watches_sigma():
    narrow, collapsed = a3c.LinearGaussianPolicy(3, 1, sigma=0.1), a3c.LinearGaussianPolicy(3, 1, sigma=0.03)
    assert trainer_for(narrow, lr=0, collapse_updates=1).train_step(*batch_for(narrow)).entropy < 0
    with pytest.raises(a3c.EntropyCollapse):
        trainer_for(collapsed, lr=0, collapse_updates=1).train_step(*batch_for(collapsed))


@pytest.mark.parametrize(
    "bad", [{"lr": float("nan")}, {"clip": 0}, {"epochs": 0}, {"gamma": 1.5}, {"objective": "clop"}]
)
def test_the_config_is_validated(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        a3c.PPOConfig(**bad)


def test_arrays_of_the_wrong_length_are_refused():
    policy = a3c.LinearSoftmaxPolicy(3, 2)
    *first, returns = batch_for(policy)
    with pytest.raises(ValueError, match="returns has shape"):
        trainer_for(policy).train_step(*first, returns[1:])
