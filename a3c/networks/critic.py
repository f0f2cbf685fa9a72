"""Critics for the replay algorithms: from an observation and an action to quantiles of the return."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Leaf
from a3c.networks.activations import NORM_EPSILON, relu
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


class DenseCritic(Critic):
    """The weights of MLPs on a vector observation and the action."""

    def __init__(self, leaves: Sequence[Leaf], shape: CriticShape, seed: int) -> None:
        layers = shape.initial_layers(sum(leaf.size for leaf in leaves), seed)
        named = {f"weights.{depth}": weight for depth, (weight, _) in enumerate(layers)}
        named |= {f"biases.{depth}": bias for depth, (_, bias) in enumerate(layers)}
        self.layout = Layout({name: array.shape for name, array in named.items()})
        self.parameters = self.layout.flatten(named)
        self._depth, self._action_size = len(layers), shape.action_size

    def load(self, parameters: Array) -> None:
        self.parameters[:] = parameters

    def add(self, delta: Array) -> None:
        self.parameters += delta

    def _layers_in(self, flat: Array) -> list[tuple[Array, Array]]:
        named = self.layout.views(flat)
        return [(named[f"weights.{depth}"], named[f"biases.{depth}"]) for depth in range(self._depth)]


class HiddenPass(NamedTuple):
    """What a hidden layer of all K critics computed. Samples lie along the last axis."""

    sums: Array  # [K, H, N]
    output: Array  # [K, H + 1, N]: the ReLU of the sums, and then their root mean square


class NumpyCritic(DenseCritic):
    """Has each layer of all K critics in one product.

    They compute what `NormRelu` layers would, in far fewer passes over memory. A hidden layer does not divide
    by its root mean square r, but hands r on as one more input, for the next layer's bias to multiply. That
    makes all of the next layer's sums r times too large, which its own norm undoes. So only the quantiles
    need a division.
    """

    def __init__(self, leaves: Sequence[Leaf], shape: CriticShape, seed: int) -> None:
        super().__init__(leaves, shape, seed)
        self._layers = self._layers_in(self.parameters)
        self._join_biases()

    def load(self, parameters: Array) -> None:
        super().load(parameters)
        self._join_biases()

    def add(self, delta: Array) -> None:
        super().add(delta)
        self._join_biases()

    def forward(self, inputs: Arrays, actions: Array, *, gradient: bool = True) -> CriticPass:
        features = join_inputs(inputs)
        joined = np.empty((features.shape[1] + self._action_size + 1, len(actions)), np.float32)
        joined[: features.shape[1]], joined[features.shape[1] : -1], joined[-1] = features.T, actions.T, 1
        seen, hidden = [joined], []
        for matrix in self._matrices[:-1]:
            hidden.append(_activated(matrix.mT @ seen[-1], seen[-1][..., -1, :]))
            seen.append(hidden[-1].output)
        rms = seen[-1][:, -1:]
        quantiles = self._matrices[-1].mT @ seen[-1] / rms

        def layer_gradients(d_quantiles: Array) -> list[Array]:
            """Of each layer's sums, from the first layer's on."""
            gradients = [d_quantiles.mT / rms]
            for matrix, layer in zip(self._matrices[:0:-1], reversed(hidden), strict=True):
                d_output = matrix @ gradients[0]
                if layer is hidden[-1]:  # its r also divides the quantiles
                    d_output[:, -1] -= (gradients[0] * quantiles).sum(axis=1)
                gradients.insert(0, _to_sums(layer, d_output))
            return gradients

        def to_weights(d_quantiles: Array) -> Array:
            flat = np.empty(self.layout.size, np.float32)
            for (d_weight, d_bias), before, d_sums in zip(
                self._layers_in(flat), seen, layer_gradients(d_quantiles), strict=True
            ):
                np.matmul(before[..., :-1, :], d_sums.mT, out=d_weight)
                np.matmul(before[..., -1:, :], d_sums.mT, out=d_bias)
            return flat

        def to_actions(d_quantiles: Array) -> Array:
            action_weights = self._layers[0][0][:, -self._action_size :]
            return np.asarray((action_weights @ layer_gradients(d_quantiles)[0]).sum(axis=0).T)

        return CriticPass(quantiles.mT, to_weights, to_actions)

    def _join_biases(self) -> None:
        self._matrices = [np.concatenate(layer, axis=1) for layer in self._layers]


def _activated(sums: Array, too_large_by: Array) -> HiddenPass:
    count, width, samples = sums.shape
    output = np.empty((count, width + 1, samples), np.float32)
    relu(sums, out=output[:, :-1])
    squares = np.einsum("khn,khn->kn", sums, sums)
    output[:, -1] = np.sqrt(squares / width + NORM_EPSILON * too_large_by**2)
    return HiddenPass(sums, output)


def _to_sums(layer: HiddenPass, d_output: Array) -> Array:
    """The gradient of a layer's sums, from that of its output. The epsilon's share is too small to count."""
    width, rms, d_rms = layer.sums.shape[1], layer.output[:, -1:], d_output[:, -1:]
    d_sums: Array = (layer.sums > 0).astype(np.float32)
    d_sums *= d_output[:, :-1]
    d_sums += np.multiply(layer.sums, d_rms / (width * rms), out=d_output[:, :-1])
    return d_sums
