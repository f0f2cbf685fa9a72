"""Where a teacher has a say in a replay algorithm. See learner/teaching/replay.py."""

from collections.abc import Callable

from a3c.arrays import Array, Arrays
from a3c.learner.replay.store import ReplayStore, Transitions

Draw = Callable[[ReplayStore, int], Transitions]  # from a store and a count


class Guide:
    """That of a run without a teacher, which changes nothing."""

    def first_updates(self) -> int:
        """How many are due as the warm-up ends, whatever the pace."""
        return 0

    def window(self, usual: int) -> int:
        """The rewards in a target, unless `--n-step` says."""
        return usual

    def draw(self, own: ReplayStore, count: int, draw: Draw) -> Transitions:
        return draw(own, count)

    def critics_rate(self, usual: float) -> float:
        return usual

    def action_gradient(self, observations: Arrays, actions: Array, gradient: Array) -> Array:
        """Which way the policy is to move its actions, given which way the critics would have it."""
        return gradient
