"""TD3 (Fujimoto et al. 2018): a deterministic policy follows the critics' gradient. DDPG is a case of it."""

import numpy as np

from a3c.algorithms.td3 import TD3Settings
from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.learner.replay.actor_critic import ActorCriticLearner
from a3c.learner.replay.critics import Critics
from a3c.learner.replay.learner import Batch
from a3c.learning.losses import Stats
from a3c.learning.optim import Optimizer
from a3c.policies.interface import soft_update
from a3c.policies.network_policy import NetworkPolicy

NOISE_CLIP = 2.5  # in standard deviations


class Td3(ActorCriticLearner):
    """The next action in each target comes from a slowly moving copy of the policy."""

    settings: TD3Settings

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        self.critics = Critics(self, self.settings.critics, self.settings.critic_hidden)
        self.target = self.add_target_policy()

    def actor_values(self) -> dict[str, float]:
        return super().actor_values() | {"noise": self.settings.action_noise}

    def move_policy(self, batch: Batch, lr: float) -> Stats:
        gradient, stats = self.actor_gradient(batch)
        self.step(self.policy.network, self.optimizer, gradient, lr)
        soft_update(self.target, self.policy.network, self.settings.tau)
        return stats

    def next_quantiles(self, batch: Batch, noise: Array) -> Array:
        """The noise keeps the policy from settling on a narrow peak that only the critics' errors made."""
        actions = np.tanh(self.target.act(batch.next_inputs, None)[0])
        actions += self.settings.target_noise * np.clip(noise, -NOISE_CLIP, NOISE_CLIP)
        return self.critics.next_quantiles(batch.next_inputs, np.clip(actions, -1, 1))

    def actor_gradient(self, batch: Batch) -> tuple[Array, Stats]:
        """Of -mean(Q(s, mu(s)))."""
        actions = np.tanh(self.policy.network.act(batch.inputs, None)[0])
        value, d_actions = self.critics.value_and_gradient(batch.inputs, actions)
        d_actions = self.guide.action_gradient(batch.observations, actions, d_actions)
        gradient = self.policy.mean_action_gradient(batch.observations, -d_actions)
        return self.policy.layout.flatten(gradient), {"policy_loss": -value}
