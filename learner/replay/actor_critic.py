"""The order of updates that SAC, TD3 and DDPG share."""

from abc import abstractmethod

import numpy as np

from a3c.arrays import Array
from a3c.config.replay import CriticSettings
from a3c.learner.replay.critics import Critics
from a3c.learner.replay.learner import Batch, ReplayLearner
from a3c.learning.losses import Stats
from a3c.learning.quantiles import squared_error_of_means


class ActorCriticLearner(ReplayLearner):
    """Fits the critics to each minibatch, and after every few moves the policy and the target networks."""

    settings: CriticSettings
    critics: Critics

    @abstractmethod
    def next_quantiles(self, batch: Batch, noise: Array) -> Array:
        """`[N, Q]`: what the next observations are worth."""

    @abstractmethod
    def move_policy(self, batch: Batch, lr: float) -> Stats: ...

    def action_noise(self, batch: Batch) -> Array:
        """Standard normal. Each action's column lies in one piece, as NumPy is slow along short rows."""
        return np.asarray(self.rng.standard_normal(batch.actions.shape[::-1], np.float32).T)

    def learn(self, batch: Batch, lr: float) -> Stats:
        size, every = self.settings.minibatch, self.settings.actor_every
        stats: Stats = {}
        while len(batch.actions):
            # Targets depend on nothing that changes before the policy moves, so one pass gives all till then.
            part, batch = batch.cut(size * (every - self.updates % every))
            targets = part.rewards + part.discounts * self.next_quantiles(part, self.action_noise(part))
            while len(part.actions):
                minibatch, part = part.cut(size)
                own_targets, targets = targets[:size], targets[size:]
                predicted = self.critics.fit(minibatch, own_targets, lr)
                self.updates += 1
            if self.updates % every == 0:
                stats = self.move_policy(minibatch, lr)
                self.critics.move_target(self.settings.tau)
        stats["value_loss"] = squared_error_of_means(predicted[0], own_targets)
        if "policy_loss" in stats:
            stats["total_loss"] = stats["policy_loss"] + stats["value_loss"]
        return stats
