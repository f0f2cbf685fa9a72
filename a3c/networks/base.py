"""What every network offers: inputs in, the policy's outputs and a value out, and a backward pass."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.networks.layout import Layout

HIDDEN_GAIN, POLICY_GAIN, VALUE_GAIN = math.sqrt(2), 0.01, 1.0  # a small policy head starts out undecided


@dataclass(frozen=True)
class OutputLayout:
    """What a head asks of a network. The outputs are `plain` numbers, then means, then log sigmas."""

    plain: int  # logits, for example
    continuous: int
    free_sigma: bool = True
    initial_log_sigma: float = 0.0
    has_value: bool = True  # without one, a forward pass gives values of 0
    activation: str = "tanh"  # of the dense hidden layers
    values: int = 1  # with PopArt, each task has its own

    @property
    def size(self) -> int:
        return self.plain + 2 * self.continuous

    @property
    def free(self) -> int:
        """How many of the outputs are free parameters, not units of the last layer."""
        return self.continuous if self.free_sigma else 0

    @property
    def units(self) -> int:
        return self.size - self.free

    def initial_outputs(self) -> Array:
        return np.repeat([0.0, self.initial_log_sigma], [self.plain + self.continuous, self.continuous])


class Memory(NamedTuple):
    """Reads N = T * B samples as B time-major sequences."""

    state: Array  # [B, S], before the first step
    ends: Array  # [T, B]; the state is cleared after each


class Forward(NamedTuple):
    """The results of a forward pass over N samples, and the way back through it."""

    outputs: Array  # [N, OutputLayout.size]
    values: Array  # [N]; from a network with K values, [N, K]
    states: Array  # [N, S], after each step and before any clearing
    backward: Callable[[Array | None, Array | None], Array]  # gradients of outputs, values -> flat gradient


class KroneckerFactors(NamedTuple):
    """Sample i's score for a layer is the outer product of `output_gradients[i]` and `inputs[i]`."""

    inputs: Array
    output_gradients: Array


class Parameters(ABC):
    """Whatever keeps its weights in one flat vector."""

    layout: Layout
    device = "cpu"  # where it computes, as the log names it
    parameters: Array  # flat float32; only `load` and `add` may change it
    trainable: Array | float = 1.0  # if a user's model has frozen parameters, an array with 0 for those

    @abstractmethod
    def load(self, parameters: Array) -> None: ...

    def add(self, delta: Array) -> None:
        self.load(self.parameters + delta)


class Network(Parameters):
    """A policy's function from inputs to outputs. Callers see NumPy arrays, whatever is inside."""

    state_size = 0

    @abstractmethod
    def act(self, inputs: Arrays, state: Array | None) -> tuple[Array, Array | None]:
        """One step's outputs and the next state, without the value."""

    @abstractmethod
    def forward(self, inputs: Arrays, memory: Memory | None = None, *, gradient: bool = True) -> Forward: ...

    @abstractmethod
    def factors(self, inputs: Arrays, output_gradients: Array) -> dict[str, KroneckerFactors]:
        """Per layer that the outputs depend on."""

    def scores(self, inputs: Arrays, output_gradients: Array) -> Array:
        """One flat gradient per sample."""
        scores = np.zeros((len(output_gradients), self.layout.size), np.float32)
        for layer, (seen, gradients) in self.factors(inputs, output_gradients).items():
            positions = self.layout.positions(layer)
            # A weight and a bias each lie in one piece, and slices are far faster than an index array.
            has_bias = f"{layer}.bias" in self.layout.shapes
            parts = (slice(0, -1), slice(-1, None)) if has_bias else (slice(None),)
            for own in parts:
                block = scores[:, positions[:, own].min() : positions[:, own].max() + 1]
                block[:] = np.einsum("no,ni->noi", gradients, seen[:, own]).reshape(block.shape)
        return scores


def with_ones(inputs: Array) -> Array:
    return np.hstack([inputs, np.ones((len(inputs), 1), np.float32)])
