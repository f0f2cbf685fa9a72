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
        self.largest_returns = np.zeros(config.popart_tasks or 1)  # by task, if they are scaled apart
        self._relabelled = RewardHistory(0.0, 0.0)

    def note(self, batch: Rollout) -> None:
        largest = self.largest_returns
        by_env = np.abs(batch.running_returns).max(axis=0, where=batch.valid, initial=0)
        np.maximum.at(largest, batch.tasks % len(largest), by_env)
        # Until a goal is really reached, only the relabels show how large a reward can be.
        for relabels in batch.relabels:
            if not len(relabels.rewards):
                continue
            sizes = np.abs(relabels.rewards).max(axis=1)  # one per step, so that an outlier counts once
            if self._config.clip_rewards:
                sizes = np.minimum(sizes, 1)
            _, self._relabelled = without_outliers(sizes, self._relabelled)
            np.maximum.at(largest, batch.tasks % len(largest), self._relabelled.usual)

    def scaled(self, rewards: Array, tasks: Array) -> Array:
        every_task, factor = np.arange(len(self.largest_returns)), self._config.reward_scale
        scales = np.full(len(every_task), self._normalizer.reward_scales(every_task))
        if self._config.normalize_rewards:
            known = self.largest_returns > 0
            scales[known] = np.minimum(scales[known], MAX_SCALED_RETURN / self.largest_returns[known])
        return self._normalizer.bound_rewards(rewards * (scales * factor).astype(np.float32)[tasks], factor)
