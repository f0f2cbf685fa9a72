"""A head says what a network's outputs mean. An algorithm names the one that its actors use."""

from abc import ABC, abstractmethod

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import UnsupportedOperation, UsageError, unknown
from a3c.networks.base import OutputLayout
from a3c.policies.distributions import Distribution, Gaussian, from_outputs
from a3c.policies.exploration import (
    EpsilonGreedy,
    HeldActions,
    Holding,
    NoisyAction,
    SquashedGaussian,
    Uniform,
)

QUANTILES = 8
GOLDEN_RATIO = (1 + 5**0.5) / 2
EPSILON_SPREAD = 3  # epsilons run from the learner's value to its fourth power


class Head(ABC):
    """Asks the network for outputs, and turns them into a distribution over actions."""

    outputs: OutputLayout

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self._spaces = spaces
        self.actor_values: dict[str, float] = {}  # what the learner published with these weights
        self.actor_index = 0

    @abstractmethod
    def distribution(self, outputs: Array, mask: Array | None) -> Distribution: ...

    def log_probs(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        return self.distribution(outputs, mask).log_prob(actions)

    def mean_action_gradient(self, outputs: Array, d_actions: Array) -> Array:
        """From the gradient of the greedy continuous actions to that of the outputs."""
        raise UnsupportedOperation("a policy with only discrete actions has no mean action")


class StochasticHead(Head):
    """For policy gradients: a categorical per discrete action, and a Gaussian for the continuous ones."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        log_sigma = Gaussian.unbounded(config.initial_sigma)
        self.outputs = OutputLayout(
            sum(spaces.choices),
            spaces.continuous,
            config.sigma == "free",
            log_sigma,
            has_value=not spaces.state,  # a critic that sees the state is the learner's own
            values=config.popart_tasks or 1,
        )
        self._choices, self._bounded = spaces.choices, spaces.bounded

    def distribution(self, outputs: Array, mask: Array | None) -> Distribution:
        return from_outputs(outputs, self._choices, mask, self._bounded)

    def mean_action_gradient(self, outputs: Array, d_actions: Array) -> Array:
        if not (width := self._spaces.continuous):
            return super().mean_action_gradient(outputs, d_actions)
        means, d_outputs = slice(-2 * width, -width), np.zeros_like(outputs)
        slope = Gaussian(outputs[:, means], outputs[:, -width:], self._bounded).mean_slope()
        d_outputs[:, means] = d_actions * slope
        return d_outputs


class TanhHead(Head):
    """For continuous actions with bounds. The greedy action is the tanh of the first outputs."""

    outputs_per_action: int

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        if spaces.choices:
            instead = "ppo" if spaces.continuous else "dqn"
            raise UsageError(
                f"this algorithm takes only continuous actions; for this env, use --algo {instead}"
            )
        if not spaces.bounded.all():
            raise UsageError(
                "this algorithm needs bounds on every action, and one such as 1e6 or 1e9 counts as none; "
                "give them, or use --algo ppo"
            )
        self.outputs = _without_value(self.outputs_per_action * spaces.continuous)
        self._held = HeldActions()

    @abstractmethod
    def _learned(self, outputs: Array) -> Distribution: ...

    def distribution(self, outputs: Array, mask: Array | None) -> Distribution:
        if self.actor_values.get("random"):
            random = Uniform(len(outputs), self._spaces.continuous)
            longest = self.actor_values.get("hold", 1)
            return Holding(random, self._held, longest) if longest > 1 else random
        return self._learned(outputs)

    def mean_action_gradient(self, outputs: Array, d_actions: Array) -> Array:
        width, d_outputs = d_actions.shape[1], np.zeros_like(outputs)
        d_outputs[:, :width] = d_actions * (1 - np.tanh(outputs[:, :width]) ** 2)
        return d_outputs


class SquashedHead(TanhHead):
    """For SAC, which learns how widely to explore."""

    outputs_per_action = 2

    def _learned(self, outputs: Array) -> Distribution:
        return SquashedGaussian(outputs)


class DeterministicHead(TanhHead):
    """For TD3 and DDPG, which explore by noise of a size that the learner sets."""

    outputs_per_action = 1

    def _learned(self, outputs: Array) -> Distribution:
        return NoisyAction(np.tanh(outputs), self.actor_values.get("noise", 0.0))


class QHead(Head):
    """For DQN. The outputs are quantiles of the state's value, and then of each choice's advantage."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        if spaces.continuous:
            instead = "ppo" if spaces.choices else "sac"
            raise UsageError(
                f"this algorithm takes only discrete actions; for this env, use --algo {instead}"
            )
        self._choices = spaces.choices
        self.outputs = _without_value((1 + sum(self._choices)) * QUANTILES)

    def distribution(self, outputs: Array, mask: Array | None) -> Distribution:
        advantages = outputs[:, QUANTILES:].reshape(len(outputs), -1, QUANTILES).sum(axis=2)
        return EpsilonGreedy(advantages, self._choices, mask, self.epsilon)

    @property
    def epsilon(self) -> float:
        """Each actor has its own, as in Ape-X (Horgan et al. 2018): some explore, and others go far."""
        if self.actor_values.get("random"):
            return 1.0
        # Multiples of the golden ratio spread evenly over 0..1, however many actors there turn out to be.
        place = (0.25 + self.actor_index * GOLDEN_RATIO) % 1
        # Values that no reward has shaped lead in circles, which random play escapes. They also repeat an
        # action, which goes further than random play does. So half of the actors search in each way.
        if self.actor_values.get("searching") and place < 0.5:
            return 1.0
        return float(self.actor_values.get("epsilon", 0.0) ** (1 + EPSILON_SPREAD * place))


class JointHead(Head):
    """For several agents, whose own policies have drawn their actions. Its output is the log-probability."""

    outputs = OutputLayout(1, 0, has_value=False)

    def distribution(self, outputs: Array, mask: Array | None) -> Distribution:
        raise UnsupportedOperation("each agent has a distribution of its own")

    def log_probs(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        return outputs[:, 0]


def _without_value(size: int) -> OutputLayout:
    return OutputLayout(size, 0, has_value=False, activation="norm-relu")


HEADS: dict[str, type[Head]] = {
    "stochastic": StochasticHead,
    "squashed": SquashedHead,
    "deterministic": DeterministicHead,
    "q": QHead,
}


def build_head(config: Config, spaces: Spaces) -> Head:
    if config.head not in HEADS:
        raise unknown("head", config.head, HEADS)
    kind = JointHead if spaces.groups else HEADS[config.head]
    return kind(config, spaces)
