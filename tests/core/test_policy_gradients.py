"""Every oracle method, for every distribution and network, against autograd on torch's own distributions."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose

import a3c
from a3c.config.settings import Config
from a3c.data.gym_spaces import read_spaces
from a3c.networks import build_torch_network
from a3c.networks.base import Memory
from a3c.policies.distributions import Categorical, Gaussian
from a3c.policies.network_policy import NetworkPolicy
from support.parts import shaken
from support.tasks import box

N = 6
VECTOR, IMAGE = box(3), box(2, 36, 36, low=0, high=255, dtype=np.uint8)
NETWORKS = {
    "linear": (VECTOR, {"network": "linear"}),
    "mlp": (VECTOR, {"hidden": (5, 4)}),
    "mlp-on-dict": (spaces.Dict({"a": VECTOR, "b": spaces.Discrete(3, start=1)}), {"hidden": (5,)}),
    "torch-mlp": (VECTOR, {"hidden": (5, 4), "backend": "torch"}),
    "custom": (VECTOR, {"model": "support.models:plain"}),
    "awkward": (VECTOR, {"model": "support.models:awkward"}),
    "cnn": (IMAGE, {}),
    "cnn-small": (IMAGE, {"network": "cnn-small"}),
    "cnn-fast": (IMAGE, {"network": "cnn-fast"}),
    "resnet": (box(8, 8, low=0, high=255, dtype=np.uint8), {"network": "resnet"}),
    "lstm": (VECTOR, {"hidden": (5,), "recurrent": "lstm", "recurrent_size": 4}),
    "gru": (VECTOR, {"hidden": (5,), "recurrent": "gru", "recurrent_size": 4}),
}
DENSE = ["linear", "mlp", "mlp-on-dict", "torch-mlp", "custom"]
DISTRIBUTIONS = {
    "categorical": (spaces.Discrete(3), {}),
    "masked": (spaces.MultiDiscrete([3, 2]), {}),
    "gaussian": (box(2, low=np.float32([-1, -np.inf])), {"initial_sigma": 2}),
    "sigma-output": (box(2), {"sigma": "output"}),
    "mixed": (spaces.Tuple((box(2), spaces.Discrete(3))), {}),
}


class Case:
    def __init__(self, network, distribution):
        (observed, settings), (acted, more) = NETWORKS[network], DISTRIBUTIONS[distribution]
        self.config = Config(**settings, **more)
        self.spaces = read_spaces(observed, acted, ["action_mask"] if distribution == "masked" else [])
        self.policy = shaken(NetworkPolicy(self.config, self.spaces), 0.03 if self.spaces.has_images else 0.3)
        self.rng = np.random.default_rng(0)
        observed.seed(0)
        samples = [observed.sample() for _ in range(N)]
        self.observations = {
            leaf.name: np.array([leaf.pick(x) for x in samples]) for leaf in self.spaces.observations
        }
        if distribution == "masked":
            self.observations["action_mask"] = np.array([[1, i % 2, 1, 1, 1] for i in range(N)], bool)
        self.actions = (
            self.policy.get_action_distribution(self.observations).sample(self.rng).astype(np.float32)
        )

    def in_torch(self, memory=()):
        """Log-probabilities, entropies, values and means, with none of our own derivatives in them."""
        twin = build_torch_network(self.config, self.policy.normalizer.input_leaves, self.policy.head.outputs)
        twin.load(self.policy.network.parameters)
        self.module = twin.module
        inputs = {
            name: torch.tensor(x) for name, x in self.policy.normalizer.inputs(self.observations).items()
        }
        outputs, values, _ = twin.module(inputs, *map(torch.tensor, memory))
        choices, width, actions = self.spaces.choices, self.spaces.continuous, torch.tensor(self.actions)
        logits, means, raw = outputs.split([sum(choices), width, width], dim=1)
        means = torch.where(torch.tensor(self.spaces.bounded), 1.1 * (means / 1.1).tanh(), means)
        if "action_mask" in self.observations:
            logits = logits.masked_fill(~torch.tensor(self.observations["action_mask"]), -1e4)
        log_probs = entropies = 0
        for i, part in enumerate(logits.split(choices, dim=1) if choices else ()):
            categorical = torch.distributions.Categorical(logits=part)
            log_probs, entropies = (
                log_probs + categorical.log_prob(actions[:, i]),
                entropies + categorical.entropy(),
            )
        if width:
            normal = torch.distributions.Normal(
                means, torch.where(raw > 0, 2 * (raw / 2).tanh(), 5 * (raw / 5).tanh()).exp()
            )
            log_probs, entropies = (
                log_probs + normal.log_prob(actions[:, -width:]).sum(1),
                entropies + normal.entropy().sum(1),
            )
        return log_probs, entropies, values, means

    def autograd(self, scalar):
        self.module.zero_grad()
        scalar.backward(retain_graph=True)
        return self.policy.layout.flatten(
            {n: p.grad.numpy() for n, p in self.module.named_parameters() if p.grad is not None}
        )


def same(found, expected):
    assert np.abs(expected).max() > 0
    assert_allclose(found, expected, rtol=2e-3, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("network", "distribution"), list(itertools.product(NETWORKS, DISTRIBUTIONS)))
def test_every_gradient_equals_autograd(network, distribution):
    case = Case(network, distribution)
    policy, observations, actions, flatten = (
        case.policy,
        case.observations,
        case.actions,
        case.policy.layout.flatten,
    )
    *expected, means = case.in_torch()
    *found, backward = policy.evaluate_actions(observations, actions)
    for ours, theirs in zip(found, expected, strict=True):
        same(ours, theirs.detach().numpy())
    c = case.rng.standard_normal((3, N)).astype(np.float32)
    same(backward(*c), case.autograd((torch.tensor(c) * torch.stack(expected)).sum()))
    same(
        flatten(policy.log_prob_gradient(observations, actions, c[0])),
        case.autograd(torch.tensor(c[0]) @ expected[0]),
    )
    same(flatten(policy.entropy_gradient(observations)), case.autograd(expected[1].mean()))
    scores = np.stack([case.autograd(log_prob) for log_prob in expected[0]])
    same(policy.score_matrix(observations, actions), scores)
    same(a3c.Policy.score_matrix(policy, observations, actions), scores)
    if case.spaces.continuous:
        same(
            flatten(policy.mean_action_gradient(observations, c[:2].T)),
            case.autograd((torch.tensor(c[:2].T) * means).sum()),
        )
    else:
        with pytest.raises(a3c.UnsupportedOperation):
            policy.mean_action_gradient(observations, c[:2].T)


@pytest.mark.parametrize("network", ["lstm", "gru"])
def test_the_gradient_flows_through_time_but_not_across_an_episodes_end(network):
    case = Case(network, "categorical")
    state = case.rng.standard_normal((2, case.policy.network.state_size)).astype(np.float32)
    memory = Memory(state, np.array([[False, True], [False, False], [False, False]]))
    before = case.policy.evaluate_actions(case.observations, case.actions, memory)
    same(before.backward(1.0), case.autograd(case.in_torch(memory)[0].sum()))
    case.observations["observation"][:2] += 1  # the first step of both sequences
    after = case.policy.evaluate_actions(case.observations, case.actions, memory)
    assert (before.values != after.values).tolist() == [True, True, True, False, True, False]


@pytest.mark.parametrize(("network", "distribution"), list(itertools.product(DENSE, DISTRIBUTIONS)))
def test_kronecker_factors_rebuild_the_score_matrix(network, distribution):
    case = Case(network, distribution)
    rebuilt = np.zeros((N, case.policy.layout.size))
    for layer, (inputs, gradients) in case.policy.kronecker_factors(case.observations, case.actions).items():
        for row, x, d in zip(rebuilt, inputs, gradients, strict=True):
            row[case.policy.layout.positions(layer)] = np.outer(d, x)
    same(rebuilt, np.stack([case.autograd(log_prob) for log_prob in case.in_torch()[0]]))


@pytest.mark.parametrize("network", [name for name in NETWORKS if name not in DENSE])
def test_other_layers_have_no_kronecker_factors(network):
    case = Case(network, "categorical")
    with pytest.raises(a3c.UnsupportedOperation, match=r"(body|core)\..* has no Kronecker factors"):
        case.policy.kronecker_factors(case.observations, case.actions)


@pytest.mark.parametrize("network", NETWORKS)
def test_the_output_follows_an_added_delta(network):
    case = Case(network, "mixed")
    policy, before = case.policy, case.policy.evaluate_actions(case.observations, case.actions)
    gradient = before.backward(1.0, None, 1.0)
    start, rate = policy.get_parameters(), 0.02 / (gradient @ gradient)
    policy.update_parameters(deltas := policy.layout.views(rate * gradient))
    after = policy.evaluate_actions(case.observations, case.actions)
    assert (after.log_probs + after.values - before.log_probs - before.values).sum() == pytest.approx(
        0.02, rel=0.1
    )
    for name, array in policy.get_parameters().items():
        assert_allclose(array, start[name] + deltas[name], atol=1e-6)


@pytest.mark.parametrize("bad", [{"policy_head.bais": np.ones(2)}, {"value_head.bias": np.ones(3)}])
def test_a_wrong_name_or_length_changes_nothing(bad):
    policy = a3c.LinearSoftmaxPolicy(3, 2)
    before = policy.network.parameters.copy()
    with pytest.raises(ValueError, match="bias"):
        policy.update_parameters({"policy_head.weight": np.ones((2, 3))} | bad)
    assert (policy.network.parameters == before).all()


def test_the_flat_layout_is_sorted_names_row_major():
    policy = shaken(a3c.LinearGaussianPolicy(3, 2))
    named = policy.get_parameters()
    assert (
        np.concatenate([named[name].ravel() for name in sorted(named)]) == policy.network.parameters
    ).all()


def test_a_soft_update_moves_by_tau():
    target, online = (
        shaken(a3c.LinearGaussianPolicy(3, 1), seed=1),
        shaken(a3c.LinearGaussianPolicy(3, 1), seed=2),
    )
    expected = 0.75 * target.network.parameters + 0.25 * online.network.parameters
    a3c.soft_update(target, online, 0.25)
    assert_allclose(target.network.parameters, expected, atol=1e-7)


def test_a_policy_with_only_the_required_methods_derives_or_refuses_the_rest():
    inner = shaken(a3c.LinearSoftmaxPolicy(3, 2))
    required = {name: staticmethod(getattr(inner, name)) for name in a3c.Policy.__abstractmethods__}
    policy = type("Minimal", (a3c.Policy,), required)()
    observations, actions = np.eye(3), np.array([0, 1, 1])
    assert len(required) == 4
    same(policy.score_matrix(observations, actions), inner.score_matrix(observations, actions))
    for method in (policy.kronecker_factors, policy.mean_action_gradient):
        with pytest.raises(a3c.UnsupportedOperation):
            method(observations, actions)


def test_samples_follow_their_distributions():
    rng, rows = np.random.default_rng(0), 20_000
    categorical = Categorical(
        np.tile(np.log([0.2, 0.5, 0.3]), (rows, 1)), np.tile([True, False, True], (rows, 1))
    )
    assert_allclose(np.bincount(categorical.sample(rng)[:, 0]) / rows, [0.4, 0, 0.6], atol=0.02)
    draws = Gaussian(np.full((rows, 1), 3.0), np.full((rows, 1), Gaussian.unbounded(0.5))).sample(rng)
    assert_allclose([draws.mean(), draws.std()], [3, 0.5], atol=0.02)


def test_extreme_outputs_stay_finite():
    action = np.ones((1, 1), np.float32)
    for own in (
        Categorical(np.float32([[1e4, -1e4]])),
        Gaussian(0 * action, -1e4 * action),
        Gaussian(action, 1e4 * action),
    ):
        for result in (
            own.log_prob(action),
            own.entropy(),
            own.log_prob_gradient(action),
            own.entropy_gradient(),
        ):
            assert np.isfinite(result).all()


def test_frozen_parameters_and_buffers_are_carried_but_never_trained():
    case = Case("awkward", "categorical")
    gradient = case.policy.log_prob_gradient(case.observations, case.actions, np.ones(N))
    assert not gradient["body.layers.0.weight"].any() and not gradient["body.layers.5.running_mean"].any()
    assert "body.layers.4.weight" not in gradient  # tied to layer 2
    other = NetworkPolicy(case.config, case.spaces)
    other.network.load(case.policy.network.parameters)
    assert (other.act(case.observations, None)[0] == case.policy.act(case.observations, None)[0]).all()


@pytest.mark.parametrize(
    ("model", "cause"), [("batch_norm", "layers.1.running_mean"), ("three_dimensional", "N, width")]
)
def test_a_model_that_breaks_the_contract_is_refused_by_name(model, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        NetworkPolicy.for_spaces(VECTOR, spaces.Discrete(2), model=f"support.models:{model}")
