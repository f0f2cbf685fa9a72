"""Scales the rewards that are drawn from the replay."""

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.journal.running_returns import RewardHistory, without_outliers
from a3c.policies.normalize import Normalizer

MAX_SCALED_RETURN = 10


class RewardScale:
    """The normaliser's scale, or a smaller one, since rare rewards are far larger than their deviation."""

    def __init__(self, config: Config, normalizer: Normalizer) -> None:
        self._config, self._normalizer = config, normalizer
        self.largest_return = 0.0
        self._relabelled = RewardHistory(0.0, 0.0)

    def note(self, batch: Rollout) -> None:
        largest = float(np.abs(batch.running_returns[batch.valid]).max(initial=0))
        # Until a goal is really reached, only the relabels show how large a reward can be.
        for relabels in batch.relabels:
            if not len(relabels.rewards):
                continue
            sizes = np.abs(relabels.rewards).max(axis=1)  # one per step, so that an outlier counts once
            if self._config.clip_rewards:
                sizes = np.minimum(sizes, 1)
            _, self._relabelled = without_outliers(sizes, self._relabelled)
        self.largest_return = max(self.largest_return, largest, self._relabelled.usual)

    def scaled(self, rewards: Array) -> Array:
        scale, factor = self._normalizer.reward_scale, self._config.reward_scale
        if self._config.normalize_rewards and self.largest_return:
            scale = min(scale, MAX_SCALED_RETURN / self.largest_return)
        return self._normalizer.bound_rewards(rewards * np.float32(scale * factor), factor)
