"""A head says what a network's outputs mean. An algorithm names the one that its actors use."""

from abc import ABC, abstractmethod

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import unknown
from a3c.networks.base import OutputLayout
from a3c.policies.distributions import Distribution, Gaussian, from_outputs


class Head(ABC):
    """Asks the network for outputs, and turns them into a distribution over actions."""

    outputs: OutputLayout

    @abstractmethod
    def __init__(self, config: Config, spaces: Spaces) -> None: ...

    @abstractmethod
    def distribution(self, outputs: Array, mask: Array | None) -> Distribution: ...


class StochasticHead(Head):
    """For policy gradients: a categorical per discrete action, and a Gaussian for the continuous ones."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        log_sigma = Gaussian.unbounded(config.initial_sigma)
        self.outputs = OutputLayout(sum(spaces.choices), spaces.continuous, config.sigma == "free", log_sigma)
        self._choices, self._bounded = spaces.choices, spaces.bounded

    def distribution(self, outputs: Array, mask: Array | None) -> Distribution:
        return from_outputs(outputs, self._choices, mask, self._bounded)


HEADS: dict[str, type[Head]] = {"stochastic": StochasticHead}


def build_head(config: Config, spaces: Spaces) -> Head:
    if config.head not in HEADS:
        raise unknown("head", config.head, HEADS)
    return HEADS[config.head](config, spaces)
