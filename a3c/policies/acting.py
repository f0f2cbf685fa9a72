"""Acting, apart from learning. Collectors, the evaluator, `Agent` and `a3c check` all call `step`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import MASK, Spaces
from a3c.policies.distributions import Noise, from_outputs


class Step(NamedTuple):
    """What a policy decided for N envs."""

    actions: Array  # [N, action_size]
    outputs: Array  # the network's, from which the actions' probabilities can be worked out later
    state: Array | None  # the recurrent state to pass to the next step


class ActingPolicy(ABC):
    """Anything that can choose actions."""

    @abstractmethod
    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        """Actions for raw observations: sampled with `rng`, or with None the greedy ones."""

    def reset(self, envs: Iterable[int]) -> None:  # noqa: B027
        """These envs begin new episodes. It is for a policy that keeps more than the `state` of a step."""


class RandomPolicy(ActingPolicy):
    """Takes any legal action, without a network."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces

    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        spaces, count = self._spaces, len(next(iter(observations.values())))
        outputs = np.zeros((count, sum(spaces.choices) + 2 * spaces.continuous), np.float32)
        return Step(from_outputs(outputs, spaces.choices, observations.get(MASK)).choose(rng), outputs, state)
