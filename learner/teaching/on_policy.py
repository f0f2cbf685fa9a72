"""After the imitation, for an algorithm that uses each batch once."""

import functools

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.learner.interface import Job, Update
from a3c.learner.teaching.learner import TaughtLearner
from a3c.learning.losses import evaluate_rollout, off_policy_estimates
from a3c.learning.optim import Adam
from a3c.learning.ppo import minibatches
from a3c.policies.interface import take
from a3c.policies.normalize import merge

WARM_UP_STEPS, LARGEST_SHARE = 4096, 0.1
WARM_UP_ROUNDS, EPOCHS_PER_ROUND, MINIBATCH = 15, 2, 128
FIRST_PULL, HALF_LIFE_STEPS, NO_PULL = 0.3, 50_000, 1e-3


class TaughtOnPolicy(TaughtLearner):
    """First fits the value to the policy's own steps, since an untrained one would undo the imitation.

    Each update then still imitates, less and less. Without that, the policy drifts to whatever is safest
    under its own exploration, which may be far worse than the teacher.
    """

    usual_teacher_steps = 5000
    _warm_up_batch: Rollout | None = None

    @property
    def batch_steps(self) -> int:  # type: ignore[override]
        return self._warm_up_steps if self._is_warming_up else super().batch_steps

    def guided(self, gradient: Array, lr: float) -> tuple[Array, float]:
        pull = FIRST_PULL * 0.5 ** (self._steps_since_imitation() / HALF_LIFE_STEPS)
        if pull < NO_PULL or not self._demonstrations.held:
            return gradient, lr
        return gradient + np.float32(pull) * self._imitation.gradient(), lr

    def wants_data(self) -> bool:
        return self._warm_up_batch is None and super().wants_data()

    def ready(self) -> bool:
        return self._warm_up_batch is not None or super().ready()

    def actor_values(self) -> dict[str, float]:
        is_over = not (self.awaits_imitation() or self._is_warming_up)
        return super().actor_values() | {"taught": float(is_over)}

    @property
    def _warm_up_steps(self) -> int:
        steps = self._config.steps
        return max(1, min(WARM_UP_STEPS, int(LARGEST_SHARE * steps))) if steps else WARM_UP_STEPS

    @property
    def _is_warming_up(self) -> bool:
        return not self.awaits_imitation() and bool(self._saved["warm_up_left"][0] > 0)

    def _after_imitation(self) -> None:
        self._saved["warm_up_left"] = np.array([self._warm_up_steps])

    def _observe_own(self, batch: Rollout) -> None:
        if self._is_warming_up:
            self._warm_up_batch = batch
        else:
            self._inner.observe(batch)

    def _own_update(self, steps: int, seconds: float) -> Job:
        if (batch := self._warm_up_batch) is None:
            return self._inner.next_update(steps, seconds)
        self._warm_up_batch = None
        if batch.steps:
            self._saved["warm_up_left"] = self._saved["warm_up_left"] - batch.valid.size
        return functools.partial(self._fit_value, batch)

    def _fit_value(self, batch: Rollout) -> Update | None:
        """It imitates meanwhile, since new statistics or a shared body would otherwise change the actions."""
        if not batch.steps:
            return None
        policy, network = self._policy, self._policy.network
        before, moments = network.parameters.copy(), policy.normalizer.measure(batch)
        policy.normalizer.load(merge(policy.normalizer.statistics, moments))
        optimizer = Adam(network.layout.size, epsilon=1e-8)
        for done in range(WARM_UP_ROUNDS):  # each takes its targets from the values of the one before
            seen = evaluate_rollout(policy, batch, self._config, gradient=False)
            targets, _, _ = off_policy_estimates(seen, self._config)
            rate = self._imitation.rate * (1 - done / WARM_UP_ROUNDS) / 2
            parts = minibatches(len(targets), seen.memory, MINIBATCH, EPOCHS_PER_ROUND, self._rng)
            for rows, memory in parts:
                own = policy.evaluate_actions(take(seen.observations, rows), seen.actions[rows], *memory)
                errors = (own.values - targets[rows]) * seen.valid[rows]
                gradient = own.backward(values=errors / len(rows))
                if self._demonstrations.held:
                    gradient += self._imitation.gradient()
                network.add(optimizer.delta(gradient, rate, max_norm=1.0))
        return Update(network.parameters - before, {"value_loss": float(np.mean(errors**2))}, moments)
