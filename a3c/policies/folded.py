"""A policy rearranged to act for one env in as few calls as can be.

A slow simulator leaves the caches cold, so every call between two steps costs many times what it would in a
tight loop, and the simulator stands idle meanwhile. So the biases and the normaliser's scale are folded into
the weight matrices, whenever the weights change.
"""

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.networks.numpy_mlp import NumpyNetwork
from a3c.policies.acting import ActingPolicy, Step
from a3c.policies.distributions import Noise
from a3c.policies.heads import StochasticHead
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.transforms import OBSERVATION_CLIP, Standardize


def can_fold(policy: NetworkPolicy) -> bool:
    """It takes a NumPy network of tanh layers, and one vector of floats as the whole observation."""
    leaf = policy.spaces.observations[0]
    plain = not leaf.path and leaf.kind == "vector" and leaf.dtype in ("float32", "float64")
    numpy_tanh = isinstance(policy.network, NumpyNetwork) and policy.head.outputs.activation == "tanh"
    return plain and numpy_tanh and policy.spaces.mask == "none"


class FoldedPolicy(ActingPolicy):
    """Acts as `policy` did when this was made. Noise for discrete actions is drawn `steps` at a time."""

    def __init__(self, policy: NetworkPolicy, steps: int) -> None:
        assert isinstance(policy.network, NumpyNetwork)
        [leaf], spaces = policy.spaces.observations, policy.spaces
        self._name, self._head = leaf.name, policy.head
        self._first, *self._others = (matrix.astype(leaf.dtype) for matrix in policy.network.folded_policy())
        self._inputs = np.ones(leaf.size + 1, leaf.dtype)  # the last 1 stays, and picks up the biases
        self._centred = self._inputs[:-1].reshape(leaf.shape)
        [transform] = policy.normalizer.transforms[leaf.name]
        if isinstance(transform, Standardize):
            self._first[:-1] *= transform.scale[:, None]
            self._mean = transform.mean.reshape(self._centred.shape)
            self._high = OBSERVATION_CLIP / transform.scale.reshape(self._centred.shape)
        else:
            self._mean, self._high = np.zeros_like(self._centred), np.full_like(self._centred, np.inf)
        self._low = -self._high
        self._one_categorical = isinstance(policy.head, StochasticHead) and spaces.plain_discrete
        self._noise: list[Array] = []
        self._steps = steps

    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        action, outputs = self.act(observations[self._name][0], rng)
        return Step(np.reshape(action, (1, -1)), outputs[None], state)

    def act(self, observation: Array, rng: Noise | None) -> tuple[int | Array, Array]:
        """The action and the outputs, with no axis for envs. A single discrete action may be a plain int."""
        centred = self._centred
        np.subtract(observation, self._mean, centred)
        np.minimum(centred, self._high, out=centred)
        np.maximum(centred, self._low, out=centred)
        units = self._inputs.dot(self._first)
        for matrix in self._others:
            units = np.tanh(units).dot(matrix)
        if rng is None or not self._one_categorical:
            return self._head.distribution(units[None], None).choose(rng)[0], units
        # What `Categorical.sample` does, without building one.
        if not self._noise:
            self._noise = list(rng.gumbel(size=(self._steps, len(units)))[::-1])
        return int((units + self._noise.pop()).argmax()), units
