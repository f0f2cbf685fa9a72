"""What module.c offers. Every array but `pixels` is float32, and a wrong type or shape raises."""

from typing import Protocol

from a3c.arrays import Array

ACTIVATION_CODES = {"tanh": 0, "norm-relu": 1}
MAX_LAYERS = 16
Layers = tuple[Array, ...]  # an `[out, in]` weight and then a bias, for each layer; with any strides


class Kernels(Protocol):
    """One build of the compiled module."""

    def forward(self, layers: Layers, activation: int, inputs: Array, outputs: Array, keep: bool, /) -> bytes:
        """Fills `outputs`. With `keep`, the result is what `backward` needs."""

    def backward(
        self,
        layers: Layers,
        activation: int,
        passed: bytes,
        d_outputs: Array,
        d_layers: Layers | None,
        d_inputs: Array | None,
        /,
    ) -> None:
        """Fills the last two, where they are given."""

    def rmsprop(
        self, state: Array, gradient: Array, delta: Array, decay: float, epsilon: float, factor: float, /
    ) -> None:
        """Updates `state`, and fills `delta`."""

    def halve(self, pixels: Array, height: int, width: int, sums: Array, /) -> None:
        """`pixels` are planes of bytes. Fills a row of `sums` for each, with the sums of its 2x2 blocks."""

    def adam(
        self,
        moments: Array,
        gradient: Array,
        delta: Array,
        mean_rate: float,
        square_rate: float,
        epsilon: float,
        factor: float,
        /,
    ) -> None:
        """Updates `moments`, which are the means and then the squares, and fills `delta`."""
