"""Critics for the replay algorithms: from an observation and an action to quantiles of the return."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Leaf
from a3c.networks.activations import NormRelu
from a3c.networks.base import Parameters
from a3c.networks.layout import Layout
from a3c.networks.numpy_mlp import join_inputs, orthogonal

LAST_GAIN = 0.1  # critics start near 0, so that the first targets are nearly the rewards alone


class CriticShape(NamedTuple):
    """The sizes of several like critics, which are computed together."""

    critics: int
    action_size: int
    hidden: Sequence[int]
    quantiles: int

    def initial_layers(self, features: int, seed: int) -> list[tuple[Array, Array]]:
        """Weights `[K, in, out]` and biases `[K, 1, out]`."""
        rng = np.random.default_rng([seed, 1])  # not the policy's numbers
        layers = []
        widths = [features + self.action_size, *self.hidden, self.quantiles]
        for depth, shape in enumerate(itertools.pairwise(widths)):
            gain = LAST_GAIN if depth == len(self.hidden) else 1.0
            weights = np.array([gain * orthogonal(shape, rng) for _ in range(self.critics)], np.float32)
            # Without a bias, the norm would make the first layer blind to the size of its input.
            biases = gain * rng.uniform(-1, 1, (self.critics, 1, shape[1])) / math.sqrt(shape[1])
            layers.append((weights, biases.astype(np.float32)))
        return layers


class CriticPass(NamedTuple):
    """A forward pass, and the two ways back. Each takes the gradient of `quantiles`."""

    quantiles: Array  # [K, N, Q]
    to_weights: Callable[[Array], Array]  # flat
    to_actions: Callable[[Array], Array]  # [N, A], summed over the critics


class Critic(Parameters):
    """K critics in one. Rules see NumPy arrays, whatever is inside."""

    @abstractmethod
    def forward(self, inputs: Arrays, actions: Array, *, gradient: bool = True) -> CriticPass: ...


class NumpyCritic(Critic):
    """MLPs on a vector observation and the action, with each layer of all K in one product."""

    def __init__(self, leaves: Sequence[Leaf], shape: CriticShape, seed: int) -> None:
        layers = shape.initial_layers(sum(leaf.size for leaf in leaves), seed)
        named = {f"weights.{depth}": weight for depth, (weight, _) in enumerate(layers)}
        named |= {f"biases.{depth}": bias for depth, (_, bias) in enumerate(layers)}
        self.layout = Layout({name: array.shape for name, array in named.items()})
        self.parameters = self.layout.flatten(named)
        self._depth, self._action_size = len(layers), shape.action_size
        self._layers = self._layers_in(self.parameters)

    def load(self, parameters: Array) -> None:
        self.parameters[:] = parameters

    def forward(self, inputs: Arrays, actions: Array, *, gradient: bool = True) -> CriticPass:
        joined = np.concatenate([join_inputs(inputs), actions], axis=1, dtype=np.float32)
        x, hidden = joined, []
        for depth, (weight, bias) in enumerate(self._layers):
            if depth:
                hidden.append(NormRelu(x))
                x = hidden[-1].output
            x = x @ weight
            x += bias

        def layer_gradients(d_quantiles: Array) -> list[Array]:
            """Of each layer's output, from the first layer's on."""
            gradients = [d_quantiles]
            for (weight, _), activation in zip(self._layers[:0:-1], reversed(hidden), strict=True):
                gradients.insert(0, activation.backward(gradients[0] @ weight.mT))
            return gradients

        def to_weights(d_quantiles: Array) -> Array:
            flat, ones = np.empty(self.layout.size, np.float32), np.ones((1, len(joined)), np.float32)
            seen = [joined, *(activation.output for activation in hidden)]
            for (d_weight, d_bias), before, d_after in zip(
                self._layers_in(flat), seen, layer_gradients(d_quantiles), strict=True
            ):
                np.matmul(before.mT, d_after, out=d_weight)
                np.matmul(ones, d_after, out=d_bias)
            return flat

        def to_actions(d_quantiles: Array) -> Array:
            action_weights = self._layers[0][0][:, -self._action_size :]
            return np.asarray((layer_gradients(d_quantiles)[0] @ action_weights.mT).sum(axis=0))

        return CriticPass(x, to_weights, to_actions)

    def _layers_in(self, flat: Array) -> list[tuple[Array, Array]]:
        named = self.layout.views(flat)
        return [(named[f"weights.{depth}"], named[f"biases.{depth}"]) for depth in range(self._depth)]
