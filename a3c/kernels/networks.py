"""The dense networks, with one call of a kernel for a pass through all layers."""

from collections.abc import Sequence

import numpy as np

from a3c import kernels
from a3c.arrays import Array, Arrays
from a3c.data.spaces import Leaf
from a3c.kernels.interface import ACTIVATION_CODES, MAX_LAYERS, Kernels, Layers
from a3c.networks.critic import CriticPass, CriticShape, DenseCritic
from a3c.networks.numpy_mlp import Tower, WayBack, join_inputs

MAX_WIDTH = 512  # past this, a block of samples outgrows the nearest cache, and NumPy's products are as fast


def suit(widths: Sequence[int]) -> bool:
    """Whether there are kernels, and they pay for a network with these inputs, hidden layers and outputs."""
    return kernels.load() is not None and max(widths) <= MAX_WIDTH and len(widths) <= MAX_LAYERS


class CompiledTower(Tower):
    """A `Tower` whose passes are the kernels'."""

    def __init__(self, names: Sequence[str], parameters: Arrays, activation: str) -> None:
        super().__init__(names, parameters, activation)
        self._keys = [f"{name}.{part}" for name in names for part in ("weight", "bias")]
        self._arrays, self._code = (
            tuple(map(parameters.__getitem__, self._keys)),
            ACTIVATION_CODES[activation],
        )

    def outputs(self, inputs: Array) -> Array:
        return self._run(inputs, keep=False)[0]

    def with_way_back(self, inputs: Array) -> tuple[Array, WayBack]:
        outputs, passed = self._run(inputs, keep=True)

        def way_back(d_outputs: Array, gradients: Arrays) -> None:
            own = tuple(map(gradients.__getitem__, self._keys))
            _loaded().backward(self._arrays, self._code, passed, np.asarray(d_outputs, np.float32), own, None)

        return outputs, way_back

    def _run(self, inputs: Array, *, keep: bool) -> tuple[Array, bytes]:
        outputs = np.empty((len(inputs), len(self._arrays[-1])), np.float32)
        return outputs, _loaded().forward(self._arrays, self._code, inputs, outputs, keep)


class CompiledCritic(DenseCritic):
    """Takes its critics one after another, each as a tower with norms."""

    def __init__(self, leaves: Sequence[Leaf], shape: CriticShape, seed: int) -> None:
        super().__init__(leaves, shape, seed)
        self._shape, self._towers = shape, self._towers_in(self.parameters)
        self._gradient = np.empty_like(self.parameters)
        self._d_towers = self._towers_in(self._gradient)

    def forward(self, inputs: Arrays, actions: Array, *, gradient: bool = True) -> CriticPass:
        run, code, towers = _loaded(), ACTIVATION_CODES["norm-relu"], self._towers
        joined = np.concatenate([join_inputs(inputs), actions], axis=1, dtype=np.float32)
        # Samples lie along the last axis, as NumPy is slow along short ones.
        quantiles = np.empty((len(towers), self._shape.quantiles, len(actions)), np.float32).mT
        passes = [run.forward(tower, code, joined, quantiles[k], gradient) for k, tower in enumerate(towers)]

        def to_weights(d_quantiles: Array) -> Array:
            for k, tower in enumerate(towers):
                run.backward(tower, code, passes[k], d_quantiles[k], self._d_towers[k], None)
            return self._gradient.copy()

        def to_actions(d_quantiles: Array) -> Array:
            d_joined = np.empty((len(towers), *joined.shape[::-1]), np.float32)
            for k, tower in enumerate(towers):
                run.backward(tower, code, passes[k], d_quantiles[k], None, d_joined[k].T)
            return np.asarray(d_joined[:, -self._action_size :].sum(axis=0).T)

        return CriticPass(quantiles, to_weights, to_actions)

    def _towers_in(self, flat: Array) -> list[Layers]:
        layers = self._layers_in(flat)
        return [
            tuple(array for weights, biases in layers for array in (weights[k].T, biases[k, 0]))
            for k in range(len(layers[0][0]))
        ]


def _loaded() -> Kernels:
    loaded = kernels.load()
    assert loaded, "`suit` has said that there are kernels"
    return loaded
