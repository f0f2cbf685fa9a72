"""Each rule's targets and gradients, against the papers' losses written out in torch."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import a3c
from a3c.config.layers import resolve
from a3c.errors import NonFinite
from a3c.learner.replay.sparse_columns import SparseColumns
from a3c.learner.rules.rule_learner import build_learner
from a3c.networks import build_torch_network
from a3c.networks.critic import CriticShape
from a3c.networks.torch_critic import TorchCritic
from support.parts import collect

N, Q = 32, 8
ENVS = {"dqn": "support.tasks:MaskedPair"}
BACKENDS = pytest.mark.parametrize("backend", ["auto", "torch"])


def prepared(algo, backend, *, terminated=False, **others):
    """A learner whose networks all differ, and a minibatch."""
    env = ENVS.get(algo, "support.tasks:Reach")
    _, collecting_policy, rollout = collect(env, rollout=40)
    settings = {
        "algo": algo,
        "backend": backend,
        "minibatch": N,
        "hidden": (9, 7),
        "replay_size": 500,
        "seed": 0,
    }
    config = resolve({"env": env} | settings | others | ({} if algo == "dqn" else {"critic_hidden": (6, 5)}))
    policy = a3c.NetworkPolicy(config, collecting_policy.spaces)
    learner = build_learner(config, policy, a3c.Adam(policy.layout.size))
    learner.restore(None, Path())
    learner.observe(rollout)
    rng = np.random.default_rng(0)
    for network in (policy.network, *learner.networks.values()):
        network.add(0.2 * rng.standard_normal(network.layout.size))
    learner.has_terminated = terminated
    return learner, learner._prepared(next(learner._draw_in_groups(1)))


def policy_in_torch(learner, network):
    policy = learner.policy
    twin = build_torch_network(learner.config, policy.normalizer.input_leaves, policy.head.outputs)
    twin.load(network.parameters)
    return twin.module, lambda inputs: twin.module(tensors(inputs))[0]


def critic_in_torch(learner, critic):
    shape = CriticShape(critic.layout.shapes["weights.0"][0], 2, (6, 5), Q)
    twin = TorchCritic(learner.config, learner.policy.normalizer.input_leaves, shape)
    twin.load(critic.parameters)
    return twin.module, lambda inputs, actions: twin.module(tensors(inputs), actions)


def tensors(arrays):
    return {name: torch.tensor(array) for name, array in arrays.items()}


def autograd(loss, module, layout):
    loss.backward()
    return layout.flatten({name: weights.grad.numpy() for name, weights in module.named_parameters()})


def pinball(predicted, targets):
    errors = targets[..., None, :] - predicted[..., None]
    levels = (torch.arange(Q)[:, None] + 0.5) / Q
    return (errors * (levels - (errors < 0).float())).mean(-1).sum(-1)


def combined(quantiles, terminated):
    return quantiles[quantiles.mean(2).argmin(0), torch.arange(N)] if terminated else quantiles.mean(0)


def squashed(outputs, noise):
    mean, raw = outputs.chunk(2, dim=1)
    normal = torch.distributions.Normal(mean, (3 * raw.tanh() - 1).exp())
    unsquashed, tanh = mean + normal.scale * torch.tensor(noise), torch.distributions.TanhTransform()
    log_probs = normal.log_prob(unsquashed) - tanh.log_abs_det_jacobian(unsquashed, None)
    return tanh(unsquashed), log_probs.sum(1)


@BACKENDS
@pytest.mark.parametrize("terminated", [False, True])
def test_sacs_target_and_policy_gradient(backend, terminated):
    learner, batch = prepared("sac", backend, terminated=terminated)
    learner.arrays["log_temperature"][:] = np.log(0.3)
    noise = learner.action_noise(batch)
    module, policy = policy_in_torch(learner, learner.policy.network)
    online, target = (
        critic_in_torch(learner, c)[1] for c in (learner.critics.online, learner.critics.target)
    )

    actions, log_probs = squashed(policy(batch.next_inputs), noise)
    expected = combined(target(batch.next_inputs, actions), terminated) - 0.3 * log_probs[:, None]
    assert_allclose(learner.next_quantiles(batch, noise), expected.detach(), atol=1e-4)

    actions, log_probs = squashed(policy(batch.inputs), noise)
    loss = (0.3 * log_probs - combined(online(batch.inputs, actions), terminated).mean(1)).mean()
    gradient, stats = learner.actor_gradient(batch, noise)
    assert_allclose(gradient, autograd(loss, module, learner.policy.layout), atol=1e-4)
    assert stats["policy_loss"] == pytest.approx(loss.item(), abs=1e-4) and np.abs(gradient).max() > 0.01


@BACKENDS
@pytest.mark.parametrize(("algo", "sigma"), [("td3", 0.2), ("ddpg", 0)])
def test_the_deterministic_target_and_policy_gradient(backend, algo, sigma):
    learner, batch = prepared(algo, backend, terminated=True)
    noise = 2 * learner.action_noise(batch)
    module, policy = policy_in_torch(learner, learner.policy.network)
    online, target = (
        critic_in_torch(learner, c)[1] for c in (learner.critics.online, learner.critics.target)
    )

    actions = policy_in_torch(learner, learner.target)[1](batch.next_inputs).tanh()
    actions = (actions + (sigma * torch.tensor(noise)).clamp(-0.5, 0.5)).clamp(-1, 1)
    expected = combined(target(batch.next_inputs, actions), True)
    assert_allclose(learner.next_quantiles(batch, noise), expected.detach(), atol=1e-4)

    loss = -combined(online(batch.inputs, policy(batch.inputs).tanh()), True).mean()
    gradient = learner.actor_gradient(batch)[0]
    assert_allclose(gradient, autograd(loss, module, learner.policy.layout), atol=1e-5)
    assert np.abs(gradient).max() > 1e-3


@BACKENDS
def test_the_critics_gradient(backend):
    learner, batch = prepared("sac", backend)
    following = np.random.default_rng(0).standard_normal((N, Q), np.float32)
    module, online = critic_in_torch(learner, learner.critics.online)
    given = []
    learner.step = lambda network, optimizer, gradient, lr: given.append(gradient)
    learner.critics.fit(batch, following, 0)
    targets = torch.tensor(following)
    loss = pinball(online(batch.inputs, torch.tensor(batch.actions)), targets).mean(1).sum()
    assert_allclose(given[0], autograd(loss, module, learner.critics.online.layout), atol=1e-4)


def branches(outputs):
    """Q for each choice of the env's two actions, `[N, choices, Q]`."""
    value, *advantages = outputs.reshape(N, -1, Q).split([1, 3, 2], dim=1)
    return [value + own - own.mean(1, keepdim=True) for own in advantages]


@BACKENDS
def test_dqns_masked_double_target_and_its_gradient(backend):
    learner, batch = prepared("dqn", backend)
    # The policy prefers a choice that may be illegal, and in the second branch differs from the target.
    learner.policy.update_parameters({"policy_head.bias": np.repeat([0, 5, 0, 0, 5, 0], Q)})
    learner.target.add(learner.target.layout.flatten({"policy_head.bias": np.repeat([0, 0, 0, 0, 0, 5], Q)}))
    module, online = policy_in_torch(learner, learner.policy.network)
    target, rows = policy_in_torch(learner, learner.target)[1], torch.arange(N)

    masks = torch.tensor(batch.next_observations["action_mask"]).split([3, 2], dim=1)
    values = [q.mean(2) for q in branches(online(batch.next_inputs))]
    best = [q.masked_fill(~mask, -np.inf).argmax(1) for q, mask in zip(values, masks, strict=True)]
    assert (best[0] != values[0].argmax(1)).any()
    expected = sum(q[rows, a] for q, a in zip(branches(target(batch.next_inputs)), best, strict=True)) / 2
    following = learner.next_quantiles(batch)
    assert_allclose(following, expected.detach(), atol=1e-4)

    taken = zip(branches(online(batch.inputs)), torch.tensor(batch.actions).long().T, strict=True)
    loss = sum(pinball(q[rows, a], torch.tensor(following)).mean() for q, a in taken) / 2
    assert_allclose(
        learner.gradient(batch, following)[0], autograd(loss, module, learner.policy.layout), atol=1e-4
    )


def test_dqns_squared_loss_pulls_every_quantile_to_the_targets_mean():
    learner, batch = prepared("dqn", "auto", value_loss="squared")
    module, online = policy_in_torch(learner, learner.policy.network)
    targets = learner.next_quantiles(batch)
    means = torch.tensor(targets).mean(1, keepdim=True)
    taken = zip(branches(online(batch.inputs)), torch.tensor(batch.actions).long().T, strict=True)
    loss = sum(((q[torch.arange(N), a] - means) ** 2 / 2).mean() for q, a in taken) / 2
    expected = autograd(loss, module, learner.policy.layout)
    assert_allclose(learner.gradient(batch, targets)[0], expected, atol=1e-4)


@pytest.mark.parametrize(("terminates", "value"), [(False, 5), (True, 1)])
def test_a_critic_learns_a_known_value(terminates, value):
    """Each step pays 1, and is the episode's last. Only a termination ends the sum."""
    env = {"env": "support.tasks:Counter", "env_args": {"length": 1, "blind": True, "terminates": terminates}}
    config, policy, rollout = collect(**env, rollout=20)
    small = {
        "hidden": 8,
        "minibatch": 16,
        "warm_up": 1,
        "replay_size": 500,
        "tau": 0.2,
        "lr": 0.01,
        "seed": 0,
    }
    config = resolve(
        env | small | {"algo": "dqn", "gamma": 0.8, "normalize_rewards": False, "average_over": 1}
    )
    policy = a3c.NetworkPolicy(config, policy.spaces)
    learner = build_learner(config, policy, a3c.Adam(policy.layout.size))
    learner.restore(None, Path())
    learner.observe(dataclasses.replace(rollout, running_returns=0 * rollout.rewards))
    for _ in range(600):
        learner.learn(learner._prepared(next(learner._draw_in_groups(1))), config.lr)
    outputs, _ = policy.act({"observation": np.zeros((1, 1), np.float32)}, None)
    assert outputs[0, :Q].mean() == pytest.approx(value, rel=0.05)


def test_dqn_acts_with_an_average_of_the_online_weights_and_saves_both():
    learner, batch = prepared("dqn", "auto")
    learner.updates = 10**6
    network, first = learner.policy.network, learner.policy.network.parameters.copy()
    learner.learn(batch, 0.01)
    online = learner.state().arrays["online_policy"]
    assert np.abs(online - first).max() > 1e-3
    assert_allclose(network.parameters, first + (online - first) / 300, atol=1e-6)

    resumed, _ = prepared("dqn", "auto")
    resumed.start_from(learner.state())
    resumed.learn(batch, 0)
    assert_allclose(resumed.state().arrays["online_policy"], online)


def test_rare_readings_are_scaled_to_about_one_and_others_are_standardised():
    _, policy, rollout = collect("CartPole-v1", rollout=100, envs_per_worker=1)
    observations = rollout.observations["observation"]
    observations[:, 0, 0], observations[7, 0, 0] = 0, 0.3
    policy.normalizer.load(SparseColumns(policy.normalizer).measure(rollout))
    inputs = policy.normalizer.inputs({"observation": observations[:-1, 0]})["observation"]
    assert inputs[7, 0] == pytest.approx(1, abs=0.02)
    assert_allclose(inputs[:, 1:].std(axis=0), 1, atol=1e-3)


@pytest.mark.parametrize("algo", ["sac", "td3", "dqn"])
def test_a_target_that_is_not_finite_is_not_learned_from(algo):
    learner, batch = prepared(algo, "auto")
    batch.rewards[0] = np.nan
    with pytest.raises(NonFinite, match="target"):
        learner.learn(batch, 1e-3)


def test_a_warm_up_holds_each_envs_action_for_lengths_of_every_order():
    learner, batch = prepared("sac", "auto", warm_up_hold=50)
    policy, rng = learner.policy, np.random.default_rng(0)
    policy.head.actor_values = learner.actor_values()
    actions = np.array([policy.step(batch.observations, None, rng).actions for _ in range(2000)])
    changes = (actions[1:] != actions[:-1]).any(axis=2)
    lengths = np.concatenate([np.diff(np.flatnonzero(of_env)) for of_env in changes.T])
    assert (lengths.min(), lengths.max()) == (1, 50) and 5 <= np.median(lengths) <= 9
    assert changes.sum(axis=1).max() < N / 2 and np.abs(actions).max() <= 1
