"""The discounted sum of each episode's rewards so far, whose spread sets the scale of rewards in learning.

One huge reward would stay in that sum for hundreds of steps, and shrink the scale for good. So it counts as
one of the usual size, unless such rewards keep coming.
"""

from typing import Any, NamedTuple

import numpy as np

from a3c.arrays import Array

OUTLIER_FACTOR = 100  # times the largest usual reward, or times 1 if that is smaller
OUTLIERS_THAT_SET_A_SCALE = 3
HALF_LIFE_STEPS = 5000  # of the count of recent outliers


class RewardHistory(NamedTuple):
    """What one worker has seen of the sizes of rewards."""

    usual: float  # the largest that was no outlier
    recent_outliers: float


def without_outliers(rewards: Array, history: RewardHistory) -> tuple[Array, RewardHistory]:
    """Returns the very same array if it has none."""
    usual, recent = history.usual, history.recent_outliers * 0.5 ** (rewards.size / HALF_LIFE_STEPS)
    sizes = np.abs(rewards)
    while (largest := float(sizes.max())) > (limit := OUTLIER_FACTOR * max(usual, 1)):
        is_outlier = sizes > limit
        if (beside := float(sizes[~is_outlier].max(initial=0))) > usual:
            usual = beside  # a new worker has no history, so the rewards beside it must count too
            continue
        recent += int(np.count_nonzero(is_outlier))
        if recent <= OUTLIERS_THAT_SET_A_SCALE:
            return rewards.clip(-max(usual, 1), max(usual, 1)), RewardHistory(usual, recent)
        # The smallest sets the scale, so that a true outlier among them is still found.
        usual, recent = float(sizes[is_outlier].min()), 0.0
    return rewards, RewardHistory(max(usual, largest), recent)


def running_returns(rewards: Array, ends: Array, before: Array, gamma: float) -> tuple[Array, Array]:
    """`[T, B]`, and the `[B]` that the next rollout goes on from."""
    grid, decays = rewards.shape, np.float32(gamma) * ~ends
    carried: Any = before
    if len(before) == 1:  # NumPy adds two scalars much faster than two arrays
        rewards, decays, carried = rewards[:, 0], decays[:, 0], before[0]
    totals = []
    for reward, decay in zip(rewards, decays, strict=True):
        totals.append(total := carried + reward)
        carried = total * decay
    return np.array(totals).reshape(grid), carried
