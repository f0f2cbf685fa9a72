"""What `--algo auto` knows of an env, from a short spell of random play."""

from dataclasses import dataclass

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import Spaces

UNEXPLAINED_SHARE = 1e-3  # of the rewards' size


@dataclass(frozen=True)
class EnvFacts:
    """All that the choice may go by. The env's name is not among it."""

    spaces: Spaces
    step_seconds: float | None  # with each step's share of a reset; None if no step was finished
    has_goals: bool = False  # its `compute_reward` gives what its steps pay
    is_sparse: bool = False  # nothing that happened in it has changed a reward or terminated an episode


def follow_from_actions(rewards: Array, actions: Array) -> bool:
    """Whether `[N]` rewards are only a constant and a price on the size of the `[N, A]` actions."""
    if not (len(rewards) and np.isfinite(rewards).all()):
        return False
    actions = actions.astype(np.float64).clip(-1, 1)  # as the env got them
    terms = np.hstack([np.ones((len(rewards), 1)), np.abs(actions), actions**2])
    if len(rewards) < 2 * terms.shape[1]:  # so few would fit any rewards
        return False
    errors = rewards - terms @ np.linalg.lstsq(terms, rewards)[0]
    return bool(np.abs(errors).max() <= UNEXPLAINED_SHARE * np.abs(rewards).max())
