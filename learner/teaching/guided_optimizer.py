"""Lets the imitation take part in each step of a rule that knows nothing of it."""

import math
from collections.abc import Callable

from a3c.arrays import Array
from a3c.learning.optim import Optimizer


class GuidedOptimizer(Optimizer):
    """The run's optimiser, with each gradient and rate passed through `guide` first."""

    guide: Callable[[Array, float], tuple[Array, float]]

    def __init__(self, plain: Optimizer) -> None:
        super().__init__(0, epsilon=plain.epsilon, state=plain.state)
        self._plain = plain

    def state_size(self, size: int) -> int:  # type: ignore[override]
        return self._plain.state_size(size)

    def delta(self, gradient: Array, lr: float, max_norm: float = math.inf) -> Array:
        return super().delta(*self.guide(gradient, lr), max_norm)

    def _scaled(self, gradient: Array, factor: float) -> Array:
        return self._plain._scaled(gradient, factor)
