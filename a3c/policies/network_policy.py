"""The policy of a run: a normaliser, a network and a head."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.gym_spaces import read_spaces
from a3c.data.spaces import MASK, TASK, Leaf, Spaces
from a3c.errors import UsageError
from a3c.learning.popart import PopArtNormalizer, with_own_values
from a3c.networks import build_network
from a3c.networks.base import Forward, KroneckerFactors, Memory
from a3c.networks.layout import Layout
from a3c.policies import distributions
from a3c.policies.acting import ActingPolicy, Step
from a3c.policies.heads import build_head
from a3c.policies.interface import Coefficients, Evaluation, Observations, Policy
from a3c.policies.normalize import Normalizer


class NetworkPolicy(Policy, ActingPolicy):
    """Acts, and gives gradients, with a NumPy or a torch network.

    Observations are raw, as the env gave them. An action mask is one more of their arrays.
    """

    def __init__(self, config: Config, spaces: Spaces, device: str = "cpu") -> None:
        self.spaces = spaces
        self.normalizer = (PopArtNormalizer if config.popart_tasks else Normalizer)(config, spaces)
        self.head = build_head(config, spaces)
        self.network = build_network(config, self.normalizer.input_leaves, self.head.outputs, device)

    @staticmethod
    def for_spaces(observation_space: Any, action_space: Any, **settings: Any) -> "NetworkPolicy":
        """From Gymnasium spaces and the network settings of a run, such as `hidden` or `model`."""
        defaults = {"normalize_observations": False, "input_rules": 1, "device": "cpu"}
        config = Config.from_dict(defaults | settings)
        spaces = read_spaces(observation_space, action_space, rules=config.input_rules)
        return NetworkPolicy(config, spaces, config.device)

    @property
    def layout(self) -> Layout:
        return self.network.layout

    def get_parameters(self) -> Arrays:
        return self.layout.views(self.network.parameters.copy())

    def update_parameters(self, deltas: Mapping[str, Array]) -> None:
        self.add(self.layout.flatten(deltas))

    def add(self, delta: Array) -> None:
        self.network.load(self.network.parameters + self.layout.flatten(delta))

    def step(self, observations: Arrays, state: Array | None, rng: distributions.Noise | None) -> Step:
        outputs, state = self.act(observations, state)
        return Step(self.distribution(outputs, observations).choose(rng), outputs, state)

    def act(self, observations: Arrays, state: Array | None) -> tuple[Array, Array | None]:
        """The network's outputs for one step, and the next recurrent state."""
        return self.network.act(self.normalizer.inputs(observations), state)

    def distribution(self, outputs: Array, observations: Arrays) -> distributions.Distribution:
        return self.head.distribution(outputs, observations.get(MASK))

    def forward(
        self, observations: Arrays, memory: Memory | None = None, *, gradient: bool = True
    ) -> Forward:
        forward = self.network.forward(self.normalizer.inputs(observations), memory, gradient=gradient)
        if forward.values.ndim == 1:
            return forward
        return with_own_values(forward, observations.get(TASK, np.zeros(len(forward.values), np.intp)))

    def get_action_distribution(self, observations: Observations) -> distributions.Distribution:
        named = self._named(observations)
        return self.distribution(self.act(named, None)[0], named)

    def evaluate_actions(
        self, observations: Observations, actions: Array, memory: Memory | None = None
    ) -> Evaluation:
        named = self._named(observations)
        return self.evaluate(self.forward(named, memory), named, actions)

    def evaluate(self, forward: Forward, observations: Arrays, actions: Array) -> Evaluation:
        """`evaluate_actions` from a forward pass that the caller already has."""
        actions = _rows(actions)
        distribution = self.distribution(forward.outputs, observations)

        def backward(
            log_probs: Coefficients = None, entropies: Coefficients = None, values: Coefficients = None
        ) -> Array:
            d_values = None if values is None else np.full(len(actions), values, np.float32)
            if log_probs is None and entropies is None:
                return forward.backward(None, d_values)
            d_outputs = np.zeros_like(forward.outputs)
            if log_probs is not None:
                d_outputs += _column(log_probs) * distribution.log_prob_gradient(actions)
            if entropies is not None and np.count_nonzero(entropies):
                d_outputs += _column(entropies) * distribution.entropy_gradient()
            return forward.backward(d_outputs, d_values)

        return Evaluation(distribution.log_prob(actions), distribution.entropy(), forward.values, backward)

    def mean_action_gradient(self, observations: Observations, weights: Array) -> Arrays:
        forward = self.forward(self._named(observations))
        d_outputs = self.head.mean_action_gradient(forward.outputs, _rows(weights))
        return self.layout.views(forward.backward(d_outputs, None))

    def score_matrix(self, observations: Observations, actions: Array) -> Array:
        if self.network.state_size:
            return super().score_matrix(observations, actions)
        return self.network.scores(*self._score_terms(observations, actions))

    def kronecker_factors(self, observations: Observations, actions: Array) -> dict[str, KroneckerFactors]:
        return self.network.factors(*self._score_terms(observations, actions))

    def _score_terms(self, observations: Observations, actions: Array) -> tuple[Arrays, Array]:
        d_outputs = self.get_action_distribution(observations).log_prob_gradient(_rows(actions))
        return self.normalizer.inputs(self._named(observations)), d_outputs

    def _named(self, observations: Observations) -> Arrays:
        if isinstance(observations, dict):
            return observations
        leaf, *others = self.spaces.observations
        batch = np.asarray(observations)
        if others or batch.ndim == 0 or batch.shape[1:] != leaf.shape:
            raise UsageError(f"expected a batch of {'; '.join(map(str, [leaf, *others]))}, not {batch.shape}")
        return {leaf.name: batch}


class LinearSoftmaxPolicy(NetworkPolicy):
    """Logits and value that are linear in the features."""

    def __init__(self, features: int, actions: int, *, seed: int = 0) -> None:
        action = Leaf((), "discrete", (), "int64", (0,), (actions - 1,))
        super().__init__(_linear(seed=seed), Spaces((Leaf((), "vector", (features,), "float32"),), (action,)))


class LinearGaussianPolicy(NetworkPolicy):
    """A mean and value that are linear in the features, and a free sigma."""

    def __init__(self, features: int, actions: int, *, sigma: float = 1.0, seed: int = 0) -> None:
        action = Leaf((), "vector", (actions,), "float32", (-np.inf,) * actions, (np.inf,) * actions)
        config = _linear(seed=seed, initial_sigma=sigma)
        super().__init__(config, Spaces((Leaf((), "vector", (features,), "float32"),), (action,)))


def _linear(**settings: Any) -> Config:
    return Config(network="linear", normalize_observations=False, **settings)


def _rows(actions: Array) -> Array:
    return np.asarray(actions, np.float32).reshape(len(actions), -1)


def _column(coefficients: Array | float) -> Array:
    return np.asarray(coefficients, np.float32).reshape(-1, 1)
