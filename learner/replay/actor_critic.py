"""The order of updates that SAC, TD3 and DDPG share."""

from abc import abstractmethod
from collections.abc import Iterator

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

    def actor_values(self) -> dict[str, float]:
        return super().actor_values() | {"hold": float(self.settings.warm_up_hold)}

    def action_noise(self, batch: Batch) -> Array:
        """Standard normal. Each action's column lies in one piece, as NumPy is slow along short rows."""
        return np.asarray(self.rng.standard_normal(batch.actions.shape[::-1], np.float32).T)

    def learn(self, batch: Batch, lr: float) -> Stats:
        stats: Stats = {}
        for minibatch, targets in self._with_targets(batch):
            predicted = self.critics.fit(minibatch, targets, self.guide.critics_rate(lr))
            self.updates += 1
            if self.updates % self.settings.actor_every == 0:
                stats = self.move_policy(minibatch, lr)
                self.critics.move_target(self.settings.tau)
        stats["value_loss"] = squared_error_of_means(predicted[0], targets)  # of the last minibatch
        if "policy_loss" in stats:
            stats["total_loss"] = stats["policy_loss"] + stats["value_loss"]
        return stats

    def _with_targets(self, batch: Batch) -> Iterator[tuple[Batch, Array]]:
        """Targets depend on nothing that changes until the policy moves, so one pass gives all till then."""
        size, every, done = self.settings.minibatch, self.settings.actor_every, 0
        while done < len(batch.actions):
            group = batch.part(done, done + size * (every - self.updates % every))
            targets = group.rewards + group.discounts * self.next_quantiles(group, self.action_noise(group))
            for start in range(0, len(targets), size):
                yield group.part(start, start + size), targets[start : start + size]
            done += len(targets)
