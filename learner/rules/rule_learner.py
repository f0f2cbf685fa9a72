"""Builds an algorithm's `Learner`. A `Rule` becomes one through `RuleLearner`."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from a3c import references
from a3c.arrays import Array
from a3c.config.lookup import find_algorithm
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.errors import RunFailed, UsageError
from a3c.learner.interface import Job, Learner, LearnerState, Update
from a3c.learner.rules import Rule
from a3c.learning.losses import Stats
from a3c.learning.optim import Optimizer
from a3c.policies.network_policy import NetworkPolicy


class RuleLearner(Learner):
    """Makes one update of a `Rule` per batch. It holds one batch at most, which keeps the lag short."""

    def __init__(self, config: Config, policy: NetworkPolicy, rule: Rule) -> None:
        self.rule, self.batch_steps = rule, config.batch
        self._config, self._normalizer = config, policy.normalizer
        self._batch: Rollout | None = None

    def wants_data(self) -> bool:
        return self._batch is None

    def observe(self, batch: Rollout) -> None:
        self._batch = batch

    def ready(self) -> bool:
        return self._batch is not None

    def next_update(self, steps: int, seconds: float) -> Job:
        batch, self._batch = self._batch, None
        assert batch, "the loop asks only when it is ready"
        # By the steps before this batch, or the last batch of a run would be learned at a rate of 0.
        lr = self._config.learning_rate(steps - batch.steps, seconds)
        return functools.partial(self._update, batch, lr)

    def state(self) -> LearnerState:
        arrays = {name: np.array(array) for name, array in self.rule.state.items()}
        for name, array in arrays.items():
            if array.dtype.kind not in "biuf":
                raise RunFailed(f"the rule's state[{name!r}] cannot be saved: it is not an array of numbers")
        return LearnerState(self.rule.optimizer.state.copy(), arrays)

    def restore(self, state: LearnerState | None, directory: Path) -> None:
        if state is None:
            # A3C's is shared memory, which a learner before this one may have used.
            self.rule.optimizer.state[:] = 0
        else:
            self.rule.optimizer.state[:] = state.optimizer
            self.rule.state.update(state.arrays)

    def idle(self) -> None:
        self.rule.idle()

    def close(self) -> None:
        self.rule.close()

    def _update(self, batch: Rollout, lr: float) -> Update | None:
        if not batch.steps:
            return None
        moments = self._normalizer.measure(batch)
        self._normalizer.load_if_empty(moments)
        delta, stats = self._checked(self.rule.update(batch, lr))
        return Update(delta, stats, moments)

    def _checked(self, result: Any) -> tuple[Array, Stats]:
        """Names a mistake in a user's rule, which would otherwise show as a traceback far from its cause."""
        try:
            delta, stats = result
            return self.rule.policy.layout.flatten(delta), {name: float(x) for name, x in stats.items()}
        except (TypeError, ValueError, AttributeError) as error:
            name = type(self.rule).__name__
            raise UsageError(
                f"{name}.update must return a flat delta and a dict of numbers: {error}"
            ) from error


def build_learner(config: Config, policy: NetworkPolicy, optimizer: Optimizer, ranks: int = 1) -> Learner:
    algorithm = find_algorithm(config.algo)
    kind = algorithm.distributed_rule if ranks > 1 else algorithm.rule
    if isinstance(kind, str):
        kind = references.find(kind)
    if not (isinstance(kind, type) and issubclass(kind, Rule | Learner)):
        raise UsageError(
            f"--algo {config.algo}: {getattr(kind, '__name__', kind)} is not a subclass of a3c.Rule"
        )
    built = kind(config, policy, optimizer)  # type: ignore[call-arg]
    return RuleLearner(config, policy, built) if isinstance(built, Rule) else built
