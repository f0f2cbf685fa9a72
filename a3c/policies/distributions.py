"""Action distributions, each with its own derivatives.

Actions are `[N, action_size]` floats: an index per categorical, then the Gaussian's dimensions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from a3c.arrays import Array

MASKED_LOGIT = -1e9  # finite, so that 0 * log(0) stays 0
MIN_LOG_SIGMA, MAX_LOG_SIGMA = -5.0, 2.0
MAX_MEAN = 1.1  # a little past the bounds, so that a greedy action can reach them
POOL_SIZE = 512
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class NoisePool:
    """Stands in for a random generator, and draws in bulk, since each call to a generator is slow."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._pools: dict[tuple[str, tuple[int, ...]], list[Array]] = {}

    def gumbel(self, *, size: tuple[int, ...]) -> Array:
        return self._next("gumbel", size)

    def standard_normal(self, *, size: tuple[int, ...]) -> Array:
        return self._next("standard_normal", size)

    def random(self, *, size: tuple[int, ...]) -> Array:
        return self._next("random", size)

    def _next(self, kind: str, size: tuple[int, ...]) -> Array:
        if not (pool := self._pools.get((kind, size))):
            draws = getattr(self._rng, kind)(size=(1 + POOL_SIZE // math.prod(size), *size))
            pool = self._pools[kind, size] = list(draws.astype(np.float32))
        return pool.pop()


Noise = np.random.Generator | NoisePool


class Distribution(ABC):
    """A batch of N distributions, made from a network's outputs."""

    action_size: int

    @abstractmethod
    def sample(self, rng: Noise) -> Array: ...

    @abstractmethod
    def mode(self) -> Array: ...

    @abstractmethod
    def log_prob(self, actions: Array) -> Array: ...

    @abstractmethod
    def entropy(self) -> Array: ...

    @abstractmethod
    def log_prob_gradient(self, actions: Array) -> Array:
        """Each sample's d log_prob / d outputs."""

    @abstractmethod
    def entropy_gradient(self) -> Array:
        """Each sample's d entropy / d outputs."""

    def choose(self, rng: Noise | None) -> Array:
        """A sample, or with None the mode."""
        return self.mode() if rng is None else self.sample(rng)

    def exploration(self) -> float:
        """A measure that falls to 0 as the distribution becomes deterministic."""
        return float(self.entropy().mean())


class Categorical(Distribution):
    """One choice among several, by the softmax of the logits. Where `mask` is False, a choice is illegal."""

    action_size = 1

    def __init__(self, logits: Array, mask: Array | None = None) -> None:
        self.logits = logits if mask is None else np.where(mask, logits, MASKED_LOGIT)
        self._mask = mask

    @cached_property
    def log_probs(self) -> Array:
        shifted: Array = self.logits - self.logits.max(axis=1, keepdims=True)
        shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        return shifted

    @cached_property
    def probs(self) -> Array:
        return np.exp(self.log_probs)

    def sample(self, rng: Noise) -> Array:
        # The Gumbel-max trick: an exact sample with no softmax.
        return np.asarray((self.logits + rng.gumbel(size=self.logits.shape)).argmax(1)[:, None])

    def mode(self) -> Array:
        return np.asarray(self.logits.argmax(axis=1, keepdims=True))

    def log_prob(self, actions: Array) -> Array:
        return self.log_probs[self._chosen(actions)]

    def entropy(self) -> Array:
        return np.asarray(-np.einsum("nk,nk->n", self.probs, self.log_probs))

    def log_prob_gradient(self, actions: Array) -> Array:
        gradient = -self.probs
        gradient[self._chosen(actions)] += 1
        return gradient if self._mask is None else gradient * self._mask

    def entropy_gradient(self) -> Array:
        return np.asarray(-self.probs * (self.log_probs + self.entropy()[:, None]))

    @staticmethod
    def _chosen(actions: Array) -> tuple[Array, Array]:
        return np.arange(len(actions)), actions[:, 0].astype(np.intp)


class Gaussian(Distribution):
    """Independent normal distributions, one per continuous action.

    A tanh bounds log sigma: a clip would leave it no gradient once it had passed a bound. Another tanh keeps
    the means that `bounded` marks near -1..1. Far outside, every sample would be clipped to the same action,
    and nothing could teach the mean to come back.
    """

    def __init__(self, mean: Array, unbounded_log_sigma: Array, bounded: Array | None = None) -> None:
        self.mean, self._bounded = mean, bounded
        if bounded is not None:
            self.mean = np.where(bounded, MAX_MEAN * np.tanh(mean / MAX_MEAN), mean)
        self.action_size = mean.shape[1]
        bound = np.where(unbounded_log_sigma > 0, np.float32(MAX_LOG_SIGMA), np.float32(MIN_LOG_SIGMA))
        self._squashed = np.tanh(unbounded_log_sigma / bound)
        self.log_std: Array = bound * self._squashed
        self.std: Array = np.exp(self.log_std)

    @staticmethod
    def unbounded(sigma: float) -> float:
        """The network output that gives this sigma."""
        bound = MAX_LOG_SIGMA if sigma > 1 else MIN_LOG_SIGMA
        return bound * math.atanh(math.log(sigma) / bound)

    def sample(self, rng: Noise) -> Array:
        noise = rng.standard_normal(size=self.mean.shape)
        return np.asarray(self.mean + self.std * noise, np.float32)

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, actions: Array) -> Array:
        z = (actions - self.mean) / self.std
        return np.asarray(-(0.5 * z * z + self.log_std + HALF_LOG_TWO_PI).sum(axis=1))

    def entropy(self) -> Array:
        return np.asarray((self.log_std + (0.5 + HALF_LOG_TWO_PI)).sum(axis=1))

    def log_prob_gradient(self, actions: Array) -> Array:
        z = (actions - self.mean) / self.std
        return np.hstack([z / self.std * self.mean_slope(), (z * z - 1) * (1 - self._squashed**2)])

    def entropy_gradient(self) -> Array:
        return np.hstack([np.zeros_like(self.mean), 1 - self._squashed**2])

    def mean_slope(self) -> Array | float:
        """d mean / d output."""
        return 1.0 if self._bounded is None else 1 - self._bounded * (self.mean / MAX_MEAN) ** 2

    def exploration(self) -> float:
        return float(self.std.mean())  # its entropy can be negative


class Product(Distribution):
    """Independent parts side by side: several discrete actions, or discrete and continuous ones."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self.parts = parts
        self.action_size = sum(part.action_size for part in parts)

    def sample(self, rng: Noise) -> Array:
        return np.hstack([part.sample(rng) for part in self.parts])

    def mode(self) -> Array:
        return np.hstack([part.mode() for part in self.parts])

    def log_prob(self, actions: Array) -> Array:
        return np.asarray(np.sum([part.log_prob(own) for part, own in self._split(actions)], axis=0))

    def entropy(self) -> Array:
        return np.asarray(np.sum([part.entropy() for part in self.parts], axis=0))

    def log_prob_gradient(self, actions: Array) -> Array:
        return np.hstack([part.log_prob_gradient(own) for part, own in self._split(actions)])

    def entropy_gradient(self) -> Array:
        return np.hstack([part.entropy_gradient() for part in self.parts])

    def exploration(self) -> float:
        return max(part.exploration() for part in self.parts)

    def _split(self, actions: Array) -> list[tuple[Distribution, Array]]:
        # Only a Gaussian is wider than one column, and it comes last.
        return [(part, actions[:, i : i + part.action_size]) for i, part in enumerate(self.parts)]


def from_outputs(
    outputs: Array, choices: Sequence[int], mask: Array | None = None, bounded: Array | None = None
) -> Distribution:
    """Reads `outputs` as the logits of each discrete action, then means, then log sigmas."""
    if len(choices) == 1 and choices[0] == outputs.shape[1]:
        return Categorical(outputs, mask)
    parts: list[Distribution] = []
    start = 0
    for n in choices:
        own = slice(start, start + n)
        parts.append(Categorical(outputs[:, own], None if mask is None else mask[:, own]))
        start += n
    if continuous := (outputs.shape[1] - start) // 2:
        parts.append(Gaussian(outputs[:, start:-continuous], outputs[:, -continuous:], bounded))
    return parts[0] if len(parts) == 1 else Product(parts)
