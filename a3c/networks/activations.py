"""What follows each hidden layer of a NumPy network, with its derivative. Both work on the last axis."""

import functools
from abc import ABC, abstractmethod

import numpy as np

from a3c.arrays import Array

NORM_EPSILON = 1e-6


class Activation(ABC):
    """One use of an activation. It overwrites its input, and keeps what the backward pass will need."""

    output: Array

    @abstractmethod
    def __init__(self, x: Array) -> None: ...

    @abstractmethod
    def backward(self, gradient: Array) -> Array:
        """From the gradient of the output to that of the input. It overwrites `gradient`."""


class Tanh(Activation):
    """For the on-policy algorithms."""

    def __init__(self, x: Array) -> None:
        self.output = np.tanh(x, out=x)

    def backward(self, gradient: Array) -> Array:
        gradient *= 1 - self.output * self.output
        return gradient


class NormRelu(Activation):
    """A ReLU after scaling each row to a root mean square of 1.

    A network that learns from its own predictions can make them grow without end. The norm prevents that.
    """

    def __init__(self, x: Array) -> None:
        self._scale = (np.vecdot(x, x) / x.shape[-1] + NORM_EPSILON)[..., None] ** -0.5
        x *= self._scale
        self._normed, self.output = x, relu(x)

    def backward(self, gradient: Array) -> Array:
        along_row = np.vecdot(gradient, self.output)[..., None] / gradient.shape[-1]
        gradient *= self._normed > 0
        gradient -= self._normed * along_row
        gradient *= self._scale
        return gradient


def relu(x: Array, out: Array | None = None) -> Array:
    """NumPy's maximum is four times as fast with an array of zeros as with the number."""
    return np.asarray(np.maximum(x, _zeros(x.shape), out=out))


@functools.lru_cache(maxsize=16)
def _zeros(shape: tuple[int, ...]) -> Array:
    return np.zeros(shape, np.float32)


ACTIVATIONS: dict[str, type[Activation]] = {"tanh": Tanh, "norm-relu": NormRelu}
