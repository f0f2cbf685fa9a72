"""The learning of one policy among several."""

from pathlib import Path

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.errors import NonFinite
from a3c.learner.interface import LearnerState, Update
from a3c.learner.multiagent.state_critic import PolicyWithStateCritic
from a3c.learner.rules.rule_learner import build_learner
from a3c.learning.failures import FailedSteps
from a3c.learning.optim import OPTIMIZERS
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import merge, plausible
from a3c.storage.saved_batch import under


class Member:
    """Has the algorithm's own `Learner`, with an optimiser of its own, and gives it ordinary rollouts."""

    def __init__(self, config: Config, policy: NetworkPolicy) -> None:
        optimizer = OPTIMIZERS[config.optimizer](policy.layout.size, epsilon=config.epsilon)
        self.learner = build_learner(config, policy, optimizer)
        self._policy, self._failed_steps = policy, FailedSteps(config)

    def update(self, batch: Rollout, steps_before: int, seconds: float) -> Update | None:
        self.learner.observe(batch := self._failed_steps.resolve(batch, self._policy.normalizer))
        return self.learner.next_update(steps_before + batch.steps, seconds)()

    def arrays(self) -> Arrays:
        """What a checkpoint keeps."""
        optimizer, arrays = self.learner.state()
        return {"optimizer": optimizer} | {f"rule/{name}": array for name, array in arrays.items()}

    def restore(self, arrays: Arrays | None, directory: Path) -> None:
        state = LearnerState(arrays["optimizer"], under("rule/", arrays)) if arrays else None
        self.learner.restore(state, directory)
        if arrays:
            self.start_from(arrays)

    def start_from(self, arrays: Arrays) -> None:
        """Takes what belongs with the acting weights."""


class MemberWithStateCritic(Member):
    """Keeps the critic's weights and the state's statistics, and passes on only the actor's updates."""

    def __init__(self, config: Config, acting: NetworkPolicy) -> None:
        self._acting, self._trained = acting, PolicyWithStateCritic(config, acting)
        super().__init__(config, self._trained)
        statistics = self._trained.normalizer.statistics
        self._state_columns = slice(acting.normalizer.statistics.shape[1] - 1, -1)
        self._statistics: Array = statistics[:, self._state_columns]
        self._critic = self._trained.network.critic.parameters.copy()

    def update(self, batch: Rollout, steps_before: int, seconds: float) -> Update | None:
        of_observations, of_returns = np.hsplit(self._acting.normalizer.statistics, [-1])
        self._trained.normalizer.load(np.hstack([of_observations, self._statistics, of_returns]))
        self._trained.network.critic.load(self._critic)
        if not (update := super().update(batch, steps_before, seconds)):
            return None
        if not np.isfinite(update.delta).all():
            raise NonFinite("the delta is not finite")
        actor_delta, critic_delta = np.split(update.delta, [self._acting.layout.size])
        self._critic = self._critic + critic_delta
        if plausible(merged := merge(self._statistics, update.moments[:, self._state_columns])):
            self._statistics = merged
        return Update(actor_delta, update.stats, np.delete(update.moments, self._state_columns, axis=1))

    def arrays(self) -> Arrays:
        return super().arrays() | {"critic": self._critic, "state_statistics": self._statistics}

    def start_from(self, arrays: Arrays) -> None:
        self._critic, self._statistics = arrays["critic"], arrays["state_statistics"]


def member_for(config: Config, acting: NetworkPolicy) -> Member:
    kind = MemberWithStateCritic if acting.spaces.state else Member
    return kind(config, acting)
