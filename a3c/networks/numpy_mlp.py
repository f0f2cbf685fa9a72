"""Linear and MLP networks in NumPy. At these sizes a framework's overhead would be nearly the whole cost."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Leaf
from a3c.networks.activations import ACTIVATIONS, Activation
from a3c.networks.base import (
    HIDDEN_GAIN,
    POLICY_GAIN,
    VALUE_GAIN,
    Forward,
    KroneckerFactors,
    Memory,
    Network,
    OutputLayout,
    with_ones,
)
from a3c.networks.layout import Layout

SATURATING = 32.0  # tanh gives exactly 1 for this, so a constant input of 1 can pass through a hidden layer
WayBack = Callable[[Array, Arrays], None]  # from the outputs' gradient, fills in those of the named weights


class TowerPass(NamedTuple):
    """What went through a tower."""

    inputs: Array
    hidden: list[Activation]
    outputs: Array


class Tower:
    """Dense layers with an activation between them, on views of the flat parameters."""

    def __init__(self, names: Sequence[str], parameters: Arrays, activation: str) -> None:
        self.names, self._activation = names, ACTIVATIONS[activation]
        self._layers = [(parameters[f"{name}.weight"], parameters[f"{name}.bias"]) for name in names]

    def initialize(self, last_gain: float, rng: np.random.Generator) -> None:
        for weight, _ in self._layers:
            gain = last_gain if weight is self._layers[-1][0] else HIDDEN_GAIN
            weight[:] = gain * orthogonal(weight.shape, rng)

    def outputs(self, inputs: Array) -> Array:
        return self.forward(inputs).outputs

    def with_way_back(self, inputs: Array) -> tuple[Array, WayBack]:
        passed = self.forward(inputs)

        def way_back(d_outputs: Array, gradients: Arrays) -> None:
            ones = np.ones(len(inputs), np.float32)
            for name, (seen, d_layer) in self.backward(passed, d_outputs).items():
                np.dot(d_layer.T, seen, out=gradients[f"{name}.weight"])
                np.dot(ones, d_layer, out=gradients[f"{name}.bias"])

        return passed.outputs, way_back

    def forward(self, inputs: Array) -> TowerPass:
        x, hidden = inputs, []
        for depth, (weight, bias) in enumerate(self._layers):
            if depth:
                hidden.append(self._activation(x))
                x = hidden[-1].output
            x = x.dot(weight.T)
            x += bias
        return TowerPass(inputs, hidden, x)

    def folded(self) -> list[Array]:
        """Each layer as one matrix, for inputs that end in a 1. Each hidden layer passes that 1 on."""
        matrices = []
        for weight, bias in self._layers:
            matrix = np.zeros((weight.shape[1] + 1, len(bias) + 1), np.float32)
            matrix[:-1, :-1], matrix[-1, :-1], matrix[-1, -1] = weight.T, bias, SATURATING
            matrices.append(matrix)
        return [*matrices[:-1], matrices[-1][:, :-1]]

    def backward(self, passed: TowerPass, gradient: Array) -> dict[str, tuple[Array, Array]]:
        """Each layer's input, and the gradient of its output."""
        layers = {}
        for depth in range(len(self._layers) - 1, 0, -1):
            before = passed.hidden[depth - 1]
            layers[self.names[depth]] = before.output, gradient
            gradient = before.backward(gradient.dot(self._layers[depth][0]))
        layers[self.names[0]] = passed.inputs, gradient
        return layers


class NumpyNetwork(Network):
    """Separate policy and value towers, with the parameter names of the equivalent torch network."""

    def __init__(
        self,
        leaves: Sequence[Leaf],
        outputs: OutputLayout,
        hidden: Sequence[int],
        seed: int = 0,
        tower: type[Tower] = Tower,
    ) -> None:
        self._outputs = outputs
        self._units = outputs.units
        width = sum(math.prod(leaf.input_shape) for leaf in leaves)
        shapes: dict[str, tuple[int, ...]] = {"log_sigma": (outputs.free,)} if outputs.free else {}
        names = {}
        towers = {"policy": self._units}
        if outputs.has_value:
            towers["value"] = outputs.values
        for role, last in towers.items():
            names[role] = [*(f"body.{role}.{depth}" for depth in range(len(hidden))), f"{role}_head"]
            for name, (n_in, n_out) in zip(
                names[role], itertools.pairwise([width, *hidden, last]), strict=True
            ):
                shapes |= {f"{name}.weight": (n_out, n_in), f"{name}.bias": (n_out,)}
        self.layout = Layout(shapes)
        self.parameters = np.zeros(self.layout.size, np.float32)
        self._named = self.layout.views(self.parameters)
        self._policy = tower(names["policy"], self._named, outputs.activation)
        self._value = tower(names["value"], self._named, outputs.activation) if outputs.has_value else None
        self._initialize(np.random.default_rng(seed))

    def _initialize(self, rng: np.random.Generator) -> None:
        self._policy.initialize(POLICY_GAIN, rng)
        if self._value:
            self._value.initialize(VALUE_GAIN, rng)
        self._named["policy_head.bias"][:] = self._outputs.initial_outputs()[: self._units]
        if self._outputs.free:
            self._named["log_sigma"][:] = self._outputs.initial_log_sigma

    def load(self, parameters: Array) -> None:
        self.parameters[:] = parameters

    def add(self, delta: Array) -> None:
        self.parameters += delta

    def act(self, inputs: Arrays, state: Array | None) -> tuple[Array, Array | None]:
        return self._with_sigma(self._policy.outputs(join_inputs(inputs))), state

    def folded_policy(self) -> list[Array]:
        """`act` as nothing but products with tanh between them, on inputs that end in a 1."""
        *hidden, last = self._policy.folded()
        sigma = np.zeros((len(last), self._outputs.free), np.float32)
        sigma[-1] = self._named.get("log_sigma", 0)
        return [*hidden, np.hstack([last, sigma])]

    def forward(self, inputs: Arrays, memory: Memory | None = None, *, gradient: bool = True) -> Forward:
        x = join_inputs(inputs)
        units, policy_back = self._policy.with_way_back(x)
        values, value_back = np.zeros((len(x), 1), np.float32), None
        if self._value:
            values, value_back = self._value.with_way_back(x)

        def backward(d_outputs: Array | None, d_values: Array | None) -> Array:
            flat = np.zeros(self.layout.size, np.float32)
            named = self.layout.views(flat)
            if d_outputs is not None:
                policy_back(d_outputs[:, : self._units], named)
                if self._outputs.free:
                    named["log_sigma"][:] = np.ones(len(x), np.float32) @ d_outputs[:, self._units :]
            if d_values is not None and value_back:
                value_back(d_values.reshape(len(x), -1), named)
            return flat

        if values.shape[1] == 1:
            values = values[:, 0]
        return Forward(self._with_sigma(units), values, x[:, :0], backward)

    def factors(self, inputs: Arrays, output_gradients: Array) -> dict[str, KroneckerFactors]:
        x = join_inputs(inputs)
        layers = self._policy.backward(self._policy.forward(x), output_gradients[:, : self._units])
        if self._outputs.free:
            layers["log_sigma"] = x[:, :0], output_gradients[:, self._units :]
        return {name: KroneckerFactors(with_ones(seen), d_layer) for name, (seen, d_layer) in layers.items()}

    def _with_sigma(self, units: Array) -> Array:
        if not self._outputs.free:
            return units
        outputs = np.empty((len(units), self._outputs.size), np.float32)
        outputs[:, : self._units] = units
        outputs[:, self._units :] = self._named["log_sigma"]
        return outputs


def join_inputs(inputs: Arrays) -> Array:
    parts = list(inputs.values())
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def orthogonal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return q if q.shape == shape else q.T
