"""The third seam. A rule takes rollouts and gives a delta and statistics, with no I/O."""

from abc import ABC, abstractmethod

from a3c import references
from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.errors import UsageError
from a3c.learning.losses import Stats
from a3c.learning.optim import Optimizer
from a3c.policies.network_policy import NetworkPolicy

BUILT_IN = {
    "impala": "a3c.learner.rules.impala:Impala",
    "a2c": "a3c.learner.rules.impala:Impala",  # at lag 0, V-trace is the on-policy actor-critic
    "a3c": "a3c.learner.rules.impala:Impala",  # for the rollouts of remote workers
    "ppo": "a3c.learner.rules.ppo:AsyncPPO",
    "trpo": "a3c.learner.rules.trpo:Trpo",
    "acktr": "a3c.learner.rules.acktr:Acktr",
}


class Rule(ABC):
    """`policy` is the rule's own copy, set to the current weights before each update; it may be changed."""

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        self.config, self.policy, self.optimizer = config, policy, optimizer
        self.state: Arrays = {}  # saved in checkpoints, and put back on resume

    @abstractmethod
    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        """The flat delta to add to the weights, and numbers for the metrics."""

    def idle(self) -> None:  # noqa: B027
        """Called often between updates, for a rule that has peers to keep in touch with."""

    def close(self) -> None:  # noqa: B027
        """Called when the learner ends."""


def build_rule(config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> Rule:
    kind = references.resolve(BUILT_IN.get(config.algo, config.algo))
    if not (isinstance(kind, type) and issubclass(kind, Rule)):
        raise UsageError(f"--algo {config.algo} is not a subclass of a3c.Rule")
    return kind(config, policy, optimizer)
