"""Optimisers that turn a gradient into a delta, with the rate, clipping and sign already in it.

An optimiser's whole state is one float32 array. Give several processes the same one, and they share it.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from a3c import kernels
from a3c.arrays import Array
from a3c.errors import NonFinite
from a3c.kernels.interface import Kernels


class Optimizer(ABC):
    """Keeps running statistics of the gradients, and scales each new one by them."""

    def __init__(self, size: int, *, epsilon: float = 1e-5, state: Array | None = None) -> None:
        self.epsilon = epsilon
        self.state = np.zeros(self.state_size(size), np.float32) if state is None else state

    @staticmethod
    @abstractmethod
    def state_size(size: int) -> int: ...

    @abstractmethod
    def _scaled(self, gradient: Array, factor: float) -> Array:
        """Update the state, and return the preconditioned gradient times `factor`."""

    def delta(self, gradient: Array, lr: float, max_norm: float = math.inf) -> Array:
        """What to add to the parameters. A non-finite gradient raises before it can reach the state."""
        norm = math.sqrt(gradient @ gradient)
        if not math.isfinite(norm):
            raise NonFinite("the gradient is not finite")
        return self._scaled(gradient * (max_norm / norm) if norm > max_norm else gradient, -lr)


class RMSProp(Optimizer):
    """g <- a g + (1 - a) d^2; delta = -lr d / sqrt(g + eps). Eps is inside the root (Mnih et al. 2016)."""

    decay = 0.99

    @staticmethod
    def state_size(size: int) -> int:
        return size

    def _scaled(self, gradient: Array, factor: float) -> Array:
        work = np.empty_like(gradient)
        if compiled := _kernels_for(gradient):
            compiled.rmsprop(self.state, gradient, work, self.decay, self.epsilon, factor)
            return work
        np.square(gradient, out=work)
        _move_towards(self.state, work, 1 - self.decay, work)
        np.sqrt(np.add(self.state, self.epsilon, out=work), out=work)
        np.divide(gradient, work, out=work)
        work *= factor
        return work


class Adam(Optimizer):
    """Kingma and Ba 2015. The step count lies in the state, so it is shared with the moments."""

    betas = (0.9, 0.999)

    @staticmethod
    def state_size(size: int) -> int:
        return 2 * size + 1

    def _scaled(self, gradient: Array, factor: float) -> Array:
        self.state[-1] += 1  # float32 stops counting at 2^24, long after the corrections reach 1
        first, second = (1 - beta ** float(self.state[-1]) for beta in self.betas)
        epsilon, factor = self.epsilon * math.sqrt(second), factor * math.sqrt(second) / first
        work = np.empty_like(gradient)
        if compiled := _kernels_for(gradient):
            compiled.adam(
                self.state[:-1], gradient, work, 1 - self.betas[0], 1 - self.betas[1], epsilon, factor
            )
            return work
        mean, square = self.state[:-1].reshape(2, -1)
        _move_towards(mean, gradient, 1 - self.betas[0], work)
        _move_towards(square, np.square(gradient, out=work), 1 - self.betas[1], work)
        np.sqrt(square, out=work)
        work += epsilon
        np.divide(mean, work, out=work)
        work *= factor
        return work


OPTIMIZERS: dict[str, type[Optimizer]] = {"rmsprop": RMSProp, "adam": Adam}


def _kernels_for(gradient: Array) -> Kernels | None:
    """A rule of the user's may give any array."""
    is_usual = gradient.dtype == np.float32 and gradient.flags.c_contiguous
    return kernels.load() if is_usual else None


def _move_towards(average: Array, sample: Array, rate: float, work: Array) -> None:
    """Overwrites `work`. Scaling, then adding, keeps squares non-negative however processes interleave."""
    np.multiply(sample, rate, out=work)
    average *= 1 - rate
    average += work
