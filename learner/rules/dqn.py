"""DQN (Mnih et al. 2015), with double Q-learning, dueling, quantiles and n-step returns.

Each part of a MultiDiscrete action has a branch of its own (Tavakoli et al. 2018), and all share one target.
"""

import numpy as np

from a3c.algorithms.dqn import DQNSettings
from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learner.interface import LearnerState
from a3c.learner.replay.learner import Batch, ReplayLearner
from a3c.learner.replay.reward_search import RewardSearch
from a3c.learning.losses import Stats
from a3c.learning.optim import Optimizer
from a3c.learning.quantiles import pinball_gradient, squared_error_gradient, squared_error_of_means
from a3c.policies.heads import QUANTILES
from a3c.policies.interface import soft_update
from a3c.policies.network_policy import NetworkPolicy

EARLY_UPDATES = 8  # sets how soon the average forgets the untrained weights
LOSS_GRADIENTS = {"quantile": pinball_gradient, "squared": squared_error_gradient}


class Dqn(ReplayLearner):
    """The policy's network is the critic: a choice is worth the state's value plus its advantage.

    Where choices are worth nearly the same, the noise of each update flips the best one, and the return
    swings. So actors and checkpoints get a running average of the online weights, which the updates change.
    """

    settings: DQNSettings

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        self.target = self.add_target_policy()
        self._online: Array | None = None  # until the first update, they are the policy's
        self._search = RewardSearch()
        choices = policy.spaces.choices
        self._starts = np.cumsum([0, *choices[:-1]])
        branch = np.repeat(np.arange(len(choices)), choices)
        # A row per branch: 1 for the state's value, and minus the mean of that branch's advantages.
        in_branch = np.arange(len(choices))[:, None] == branch
        means = in_branch / np.c_[choices]
        self._baseline = np.hstack([np.ones((len(choices), 1)), -means], dtype=np.float32)

    def actor_values(self) -> dict[str, float]:
        searching = self._search.is_needed and not self.settings.hindsight  # relabelled goals always pay
        return super().actor_values() | {"epsilon": self.settings.exploration, "searching": float(searching)}

    def observe(self, batch: Rollout) -> None:
        super().observe(batch)
        self._search.note(batch)

    def usual_window(self) -> int:
        """Relabelled steps have one reward. Longer windows beside them would undervalue the real goals."""
        return 1 if self.settings.hindsight else 4

    def state(self) -> LearnerState:
        state = super().state()
        if self._online is not None:
            state.arrays["online_policy"] = self._online.copy()
        return state

    def start_from(self, state: LearnerState) -> None:
        others = dict(state.arrays)
        online = others.pop("online_policy", None)
        super().start_from(state._replace(arrays=others))
        self._online = online

    def learn(self, batch: Batch, lr: float) -> Stats:
        network, before = self.policy.network, self.updates
        average = network.parameters.copy()
        if self._online is not None:
            network.load(self._online)
        stats = self._update_online(batch, lr)
        self._online = network.parameters.copy()
        span = min(self.settings.average_over, 1 + self.updates / EARLY_UPDATES)
        share = 1 - (1 - 1 / span) ** (self.updates - before)
        network.load(average + np.float32(share) * (self._online - average))
        return stats

    def _update_online(self, batch: Batch, lr: float) -> Stats:
        size = self.settings.minibatch
        for start in range(0, len(batch.actions), size):
            minibatch = batch.part(start, start + size)
            targets = minibatch.rewards + minibatch.discounts * self.next_quantiles(minibatch)
            gradient, stats = self.gradient(minibatch, targets)
            self.step(self.policy.network, self.optimizer, gradient, lr)
            soft_update(self.target, self.policy.network, self.settings.tau)
            self.updates += 1
        return stats

    def next_quantiles(self, batch: Batch) -> Array:
        """The policy picks the legal action, and the target values it, so their errors do not add up."""
        outputs, _ = self.policy.network.act(batch.next_inputs, None)
        best = self.policy.distribution(outputs, batch.next_observations).mode()
        quantiles = self._mixture(best) @ _by_unit(self.target.act(batch.next_inputs, None)[0])
        return np.asarray(quantiles.mean(axis=1))

    def gradient(self, batch: Batch, targets: Array) -> tuple[Array, Stats]:
        forward, mixture = self.policy.network.forward(batch.inputs), self._mixture(batch.actions)
        predicted = mixture @ _by_unit(forward.outputs)  # [N, branches, Q]
        loss_gradient = LOSS_GRADIENTS[self.settings.value_loss]
        d_predicted = loss_gradient(predicted.swapaxes(0, 1), targets).swapaxes(0, 1) / batch.actions.size
        d_outputs = (mixture.mT @ d_predicted).reshape(forward.outputs.shape)
        loss = squared_error_of_means(predicted[:, 0], targets)
        return forward.backward(d_outputs, None), {"value_loss": loss, "total_loss": loss}

    def _mixture(self, actions: Array) -> Array:
        """`[N, branches, units]`: the weights of the value and the advantages in these actions' Q."""
        mixture = np.tile(self._baseline, (len(actions), 1, 1))
        samples, branches = np.indices(actions.shape)
        mixture[samples, branches, 1 + self._starts + actions.astype(np.intp)] += 1
        return mixture


def _by_unit(outputs: Array) -> Array:
    return outputs.reshape(len(outputs), -1, QUANTILES)
