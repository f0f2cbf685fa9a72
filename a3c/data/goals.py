"""Hindsight (Andrychowicz et al. 2017): an episode that missed its goal still shows how to reach others."""

from dataclasses import dataclass

from a3c.arrays import Array
from a3c.data.spaces import Leaf, Spaces
from a3c.errors import UsageError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
GOALS_PER_STEP = 4


@dataclass
class Relabels:
    """Other goals for M steps, of this rollout or of earlier ones, and what each would have paid."""

    sequence: Array  # [M]: the "sequence" column of the rollout that holds the step
    time: Array  # [M]: the step's place in that rollout
    goals: Array  # [M, GOALS_PER_STEP, ...], in the type of the desired goal
    rewards: Array  # [M, GOALS_PER_STEP], as is `terminated`
    terminated: Array


def goal_leaf(spaces: Spaces) -> Leaf:
    """The desired goal's. Refuses spaces in which an achieved goal cannot take its place."""
    leaves = {leaf.name: leaf for leaf in spaces.observations}
    if ACHIEVED not in leaves or DESIRED not in leaves:
        raise UsageError(
            f"--hindsight needs a Dict observation with the arrays {ACHIEVED} and {DESIRED}; "
            f"this env has {', '.join(leaves)}"
        )
    if leaves[ACHIEVED].shape != leaves[DESIRED].shape:
        raise UsageError(
            f"--hindsight needs goals of one shape, but {ACHIEVED} has {leaves[ACHIEVED].shape} "
            f"and {DESIRED} has {leaves[DESIRED].shape}"
        )
    return leaves[DESIRED]
