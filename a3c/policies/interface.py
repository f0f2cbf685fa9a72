"""What learning needs of a policy: gradients of its log-probabilities, entropies and values.

Every policy-gradient loss is a weighted sum of those three, so a rule has only to choose the weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.errors import UnsupportedOperation
from a3c.networks.base import KroneckerFactors, Parameters
from a3c.networks.layout import Layout
from a3c.policies.distributions import Distribution

Observations = Array | Arrays  # [N, ...]; for Dict and Tuple spaces, an array per dotted key
Coefficients = Array | float | None


class Backward(Protocol):
    """The way back through `evaluate_actions`: from a loss's coefficients to its gradient."""

    def __call__(
        self, log_probs: Coefficients = None, entropies: Coefficients = None, values: Coefficients = None
    ) -> Array:
        """The flat gradient of the three results, weighted per sample and summed."""


class Evaluation(NamedTuple):
    """What a policy makes of N observations and actions, and the way to the gradients."""

    log_probs: Array
    entropies: Array
    values: Array
    backward: Backward


class Policy(ABC):
    """A policy that can be trained. Implement the four abstract methods.

    The other gradients follow from those, or raise `UnsupportedOperation`.
    """

    @abstractmethod
    def evaluate_actions(self, observations: Observations, actions: Array) -> Evaluation: ...

    @abstractmethod
    def get_action_distribution(self, observations: Observations) -> Distribution: ...

    @abstractmethod
    def get_parameters(self) -> Arrays:
        """Copies, by name."""

    @abstractmethod
    def update_parameters(self, deltas: Mapping[str, Array]) -> None:
        """Add the deltas. A wrong name or length is an error and changes nothing."""

    @property
    def layout(self) -> Layout:
        """Converts between named arrays and the flat vectors of `backward` and the optimisers."""
        return Layout({name: array.shape for name, array in self.get_parameters().items()})

    def add(self, delta: Array) -> None:
        """`update_parameters` for a flat delta."""
        self.update_parameters(self.layout.views(delta))

    def log_prob_gradient(self, observations: Observations, actions: Array, coefficients: Array) -> Arrays:
        """The gradient of sum_i c_i log pi(a_i | s_i)."""
        return self.layout.views(self.evaluate_actions(observations, actions).backward(coefficients))

    def entropy_gradient(self, observations: Observations) -> Arrays:
        """The gradient of the batch's mean entropy."""
        actions = self.get_action_distribution(observations).mode()
        return self.layout.views(
            self.evaluate_actions(observations, actions).backward(None, 1 / len(actions))
        )

    def mean_action_gradient(self, observations: Observations, weights: Array) -> Arrays:
        """The gradient of sum_ij w_ij mu_j(s_i), for deterministic policy gradients."""
        raise UnsupportedOperation(f"{type(self).__name__} has no mean-action gradient")

    def score_matrix(self, observations: Observations, actions: Array) -> Array:
        """Row i is the flat gradient of log pi(a_i | s_i)."""
        rows = (slice(i, i + 1) for i in range(len(actions)))
        return np.stack(
            [self.evaluate_actions(take(observations, i), actions[i]).backward(1.0) for i in rows]
        )

    def kronecker_factors(self, observations: Observations, actions: Array) -> dict[str, KroneckerFactors]:
        """By layer; `layout.positions(layer)` says where each block of the score lies."""
        raise UnsupportedOperation(f"{type(self).__name__} has no Kronecker factors")


def soft_update(target: Policy | Parameters, online: Policy | Parameters, tau: float) -> None:
    """Move `target` by tau * (online - target)."""
    if isinstance(target, Parameters) and isinstance(online, Parameters):
        target.add(tau * (online.parameters - target.parameters))
        return
    assert isinstance(target, Policy) and isinstance(online, Policy), "both must be of one kind"
    ours = target.get_parameters()
    theirs = target.layout.views(target.layout.flatten(online.get_parameters()))
    target.update_parameters({name: tau * (theirs[name] - ours[name]) for name in online.layout.shapes})


def take(observations: Observations, rows: Array | slice) -> Observations:
    if isinstance(observations, dict):
        return {name: array[rows] for name, array in observations.items()}
    return observations[rows]
