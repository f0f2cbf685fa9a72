"""The critics of SAC, TD3 and DDPG, with their targets and their optimiser."""

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.learner.replay.learner import Batch, ReplayLearner
from a3c.learning.optim import OPTIMIZERS
from a3c.learning.quantiles import pinball_gradient
from a3c.networks import build_critic
from a3c.networks.critic import CriticShape
from a3c.policies.heads import QUANTILES
from a3c.policies.interface import soft_update


class Critics:
    """Learns what actions are worth, and tells the actor which way to change them."""

    def __init__(self, learner: ReplayLearner, count: int, hidden: tuple[int, ...]) -> None:
        config, policy = learner.config, learner.policy
        shape = CriticShape(count, policy.spaces.action_size, hidden, QUANTILES)
        self.online = build_critic(config, policy.normalizer.input_leaves, shape, config.device)
        self.target = build_critic(config, policy.normalizer.input_leaves, shape, config.device)
        self.target.load(self.online.parameters)
        self._learner = learner
        self._optimizer = OPTIMIZERS[config.optimizer](self.online.layout.size, epsilon=config.epsilon)
        learner.networks |= {"critics": self.online, "target_critics": self.target}
        learner.arrays["critics_optimizer"] = self._optimizer.state

    def next_quantiles(self, inputs: Arrays, actions: Array) -> Array:
        """`[N, Q]`, by the target critics."""
        quantiles = self.target.forward(inputs, actions, gradient=False).quantiles
        return np.asarray((self._shares(quantiles) * quantiles).sum(axis=0))

    def fit(self, batch: Batch, targets: Array, lr: float) -> Array:
        """One step towards `[N, Q]` targets. Returns the `[K, N, Q]` quantiles from before it."""
        predicted = self.online.forward(batch.inputs, batch.actions)
        gradient = predicted.to_weights(pinball_gradient(predicted.quantiles, targets) / len(targets))
        self._learner.step(self.online, self._optimizer, gradient, lr)
        return predicted.quantiles

    def value_and_gradient(self, inputs: Arrays, actions: Array) -> tuple[float, Array]:
        """The mean value of these actions, and its gradient with respect to them."""
        predicted = self.online.forward(inputs, actions)
        weights = np.empty_like(predicted.quantiles)
        weights[:] = self._shares(predicted.quantiles) / (len(actions) * QUANTILES)
        return float(np.vdot(weights.mT, predicted.quantiles.mT)), predicted.to_actions(weights)

    def move_target(self, tau: float) -> None:
        soft_update(self.target, self.online, tau)

    def _shares(self, quantiles: Array) -> Array:
        """How much each critic counts for each sample, as `[K, N, 1]`.

        Where a mistake can end the episode, overrating an action is costly, so the lower critic counts alone.
        Where none ever has, that caution only slows learning, so they count alike.
        """
        count, samples, _ = quantiles.shape
        if not self._learner.has_terminated:
            return np.full((count, samples, 1), 1 / count, np.float32)
        lowest = quantiles.sum(axis=2).argmin(axis=0)
        return np.asarray(np.arange(count)[:, None] == lowest, np.float32)[..., None]
