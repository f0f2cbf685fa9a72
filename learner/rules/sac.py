"""SAC (Haarnoja et al. 2018): the policy maximises the critics' value plus its own entropy."""

import math

import numpy as np

from a3c.algorithms.sac import SACSettings
from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.learner.replay.actor_critic import ActorCriticLearner
from a3c.learner.replay.critics import Critics
from a3c.learner.replay.learner import Batch
from a3c.learning.losses import Stats
from a3c.learning.optim import Adam, Optimizer
from a3c.policies.exploration import SquashedGaussian
from a3c.policies.network_policy import NetworkPolicy

INITIAL_TEMPERATURE = 0.01


class Sac(ActorCriticLearner):
    """The temperature is the weight of the entropy. It adapts to hold the entropy at a target."""

    settings: SACSettings

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        self.critics = Critics(self, 2, self.settings.critic_hidden)
        self._log_temperature = np.array([math.log(INITIAL_TEMPERATURE)], np.float32)
        self._temperature_optimizer = Adam(1)
        self.arrays["log_temperature"] = self._log_temperature
        self.arrays["temperature_optimizer"] = self._temperature_optimizer.state

    @property
    def temperature(self) -> float:
        return math.exp(self._log_temperature[0])

    def move_policy(self, batch: Batch, lr: float) -> Stats:
        gradient, stats = self.actor_gradient(batch, self.action_noise(batch))
        self.step(self.policy.network, self.optimizer, gradient, lr)
        target_entropy = self.settings.target_entropy * self.policy.spaces.action_size
        excess = np.array([stats["entropy"] - target_entropy], np.float32)
        self._log_temperature += self._temperature_optimizer.delta(excess, lr)
        return stats

    def next_quantiles(self, batch: Batch, noise: Array) -> Array:
        outputs, _ = self.policy.network.act(batch.next_inputs, None)
        actions, log_probs = SquashedGaussian(outputs).from_noise(noise)
        return self.critics.next_quantiles(batch.next_inputs, actions) - self.temperature * log_probs[:, None]

    def actor_gradient(self, batch: Batch, noise: Array) -> tuple[Array, Stats]:
        """Of mean(temperature * log pi(a) - Q(a)), where the action a is a function of the noise."""
        forward = self.policy.network.forward(batch.inputs)
        distribution = SquashedGaussian(forward.outputs)
        actions, log_probs = distribution.from_noise(noise)
        value, d_actions = self.critics.value_and_gradient(batch.inputs, actions)
        d_actions = self.guide.action_gradient(batch.observations, actions, d_actions)
        d_outputs = distribution.gradient_at(noise, actions, -d_actions, self.temperature / len(actions))
        entropy = -float(log_probs.sum()) / len(actions)
        loss = -value - self.temperature * entropy
        stats = {"policy_loss": loss, "entropy": entropy, "temperature": self.temperature}
        return forward.backward(d_outputs, None), stats
