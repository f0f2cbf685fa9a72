"""The updates of the algorithms. A rule takes a batch of rollouts, and gives a delta for the weights.

A3C's is not here, because its actors make it themselves: see workers/acting/a3c_update.py.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from a3c.arrays import Array, Arrays
from a3c.config.lookup import own_settings
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learning.losses import Stats
from a3c.learning.optim import Optimizer
from a3c.policies.network_policy import NetworkPolicy


class Rule(ABC):
    """A way to learn that uses each batch for one update, and then lets it go.

    `policy` is the rule's own copy, set to the current weights before each update; it may be changed.
    """

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        self.config, self.policy, self.optimizer = config, policy, optimizer
        self.state: Arrays = {}  # saved in checkpoints, and put back on resume

    @cached_property
    def settings(self) -> Any:
        """The algorithm's own settings, as an instance of the class that it declares."""
        return own_settings(self.config)

    @abstractmethod
    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        """The flat delta to add to the weights, and numbers for the metrics."""

    def idle(self) -> None:  # noqa: B027
        """Called often between updates, for a rule that has peers to keep in touch with."""

    def close(self) -> None:  # noqa: B027
        """Called when the learner ends."""
