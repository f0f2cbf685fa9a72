"""ACKTR (Wu et al. 2017): the Fisher matrix of each dense layer as a Kronecker product of two small ones."""

import math

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.observations import ObservationBuffer
from a3c.errors import UnsupportedOperation, UsageError
from a3c.learner.rules.natural import NaturalRule
from a3c.learning.losses import EvaluatedRollout
from a3c.learning.optim import Optimizer
from a3c.policies.interface import take
from a3c.policies.network_policy import NetworkPolicy

DECAY = 0.9
REFRESH_EVERY = 3
SIDES = ("inputs", "output_gradients")


class Acktr(NaturalRule):
    """Averages each layer's two factors over time, and multiplies the gradient by their inverses."""

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        blank = ObservationBuffer(policy.spaces, 1)
        blank.clear(0)
        try:
            layers = policy.kronecker_factors(blank.arrays, np.zeros((1, policy.spaces.action_size)))
        except UnsupportedOperation as error:
            raise UsageError(f"--algo acktr does not support this network: {error}") from error
        self._positions = {layer: policy.layout.positions(layer) for layer in layers}
        self._inverses: dict[str, Array] = {}
        self._updates = 0

    def step_policy(
        self, evaluated: EvaluatedRollout, coefficients: Array, ascent: Array, radius: float
    ) -> None:
        self._track_factors(evaluated)
        direction = np.zeros_like(ascent)
        for layer, positions in self._positions.items():
            right, left = (self._inverses[f"{layer}/{side}"] for side in SIDES)
            direction[positions] = left @ ascent[positions] @ right
        # direction . ascent is the direction's squared length under the approximate Fisher.
        self.policy.add(
            direction * min(1.0, math.sqrt(2 * radius / (abs(float(direction @ ascent)) + 1e-30)))
        )

    def _track_factors(self, evaluated: EvaluatedRollout) -> None:
        factors = self.policy.kronecker_factors(
            take(evaluated.observations, evaluated.valid), evaluated.actions[evaluated.valid]
        )
        for layer, pair in factors.items():
            for side, rows in zip(SIDES, pair, strict=True):
                key, moment = f"{layer}/{side}", rows.T @ rows / len(rows)
                self.state[key] = DECAY * self.state.get(key, moment) + (1 - DECAY) * moment
        if self._updates % REFRESH_EVERY == 0:
            damping = math.sqrt(self.settings.damping)  # half of it for each factor
            self._inverses = {
                key: np.linalg.inv(x + damping * np.eye(len(x))) for key, x in self.state.items()
            }
        self._updates += 1
