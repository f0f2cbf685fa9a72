"""Makes the policy act as in the demonstrations: at once at the start, and then as a pull that fades."""

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.spaces import MASK
from a3c.learner.teaching.demonstrations import Demonstrations
from a3c.learning.imitation import LOSSES
from a3c.learning.optim import Adam
from a3c.networks.base import Memory
from a3c.policies.network_policy import NetworkPolicy

MINIBATCH = 128
EPOCHS, MIN_UPDATES, MAX_UPDATES = 100, 500, 10_000
RATE, RATE_WITH_TORCH = 3e-3, 1e-3  # convolutions and users' models bear less
SEQUENCE_STEPS = 32  # for a policy with memory, which begins each sequence without any


class Imitation:
    """Gives gradients of the imitation loss on minibatches of the demonstrations."""

    def __init__(self, config: Config, policy: NetworkPolicy, demonstrations: Demonstrations) -> None:
        self._policy, self._demonstrations, self._loss = policy, demonstrations, LOSSES[config.head]
        self._rng = np.random.default_rng([config.seed or 0, 4])
        self.rate = RATE_WITH_TORCH if config.model or policy.spaces.has_images else RATE
        self.error = 0.0  # of the latest minibatch: wrong choices, plus squared errors of the other actions

    def fit(self) -> None:
        """Changes the policy in place."""
        network = self._policy.network
        optimizer = Adam(network.layout.size, epsilon=1e-8)
        updates = min(max(EPOCHS * self._demonstrations.held // MINIBATCH, MIN_UPDATES), MAX_UPDATES)
        for done in range(updates):
            network.add(optimizer.delta(self.gradient(), self.rate * (1 - done / updates), max_norm=1.0))

    def gradient(self) -> Array:
        policy, size = self._policy, self._policy.network.state_size
        length = SEQUENCE_STEPS if size else 1
        count = max(MINIBATCH // length, 8)
        observations, actions, ends = self._demonstrations.sequences(count, length, self._rng)
        forward = policy.forward(
            observations, Memory(np.zeros((count, size), np.float32), ends) if size else None
        )
        errors, d_outputs = self._loss(policy.spaces, forward.outputs, actions, observations.get(MASK))
        self.error = float(errors.mean())
        return forward.backward((d_outputs / len(actions)).astype(np.float32), None)
