"""The state of a run: its weights, the normaliser's statistics, and its `Learner`."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.config.lookup import find_algorithm
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.errors import NonFinite, UsageError
from a3c.learner.interface import Job, Learner, LearnerState, Update
from a3c.learner.rules.rule_learner import build_learner
from a3c.learning.failures import FailedSteps
from a3c.learning.popart import PopArtNormalizer, for_other_tasks
from a3c.multiagent.choosing import run_policy
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import merge, plausible
from a3c.storage.checkpoint import Checkpoint, Counters
from a3c.transport.shared_memory import ModelSize, SharedModel


class Model:
    """Holds what a checkpoint saves, and keeps it apart from the copy of the policy that updates work on."""

    def __init__(
        self, config: Config, spaces: Spaces, shared: SharedModel | None = None, ranks: int = 1
    ) -> None:
        self.config, self.spaces = config, spaces
        # Where actors learn, the learner has too little to compute to be worth a GPU's memory.
        device = "cpu" if find_algorithm(config.algo).actors_learn else config.device
        self.policy = run_policy(config, spaces, device)
        self.live = shared or SharedModel(config, ModelSize.of(self.policy))
        self.learner = self._build_learner(ranks)
        self.statistics = self.policy.normalizer.statistics
        self.stage = 0
        self._failed_steps = FailedSteps(config)

    @property
    def _lone_policy(self) -> NetworkPolicy:
        assert isinstance(self.policy, NetworkPolicy), "for several agents, there is `JointModel`"
        return self.policy

    def _build_learner(self, ranks: int) -> Learner:
        if self.config.is_taught:
            from a3c.learner.teaching import build_taught  # it brings the replay, which few runs need

            return build_taught(self.config, self._lone_policy, self.live, ranks)
        return build_learner(self.config, self._lone_policy, self.live.optimizer(), ranks)

    def check(self, rollout: Rollout) -> None:
        """Raises `ProtocolError` unless it fits the run."""
        config = self.config
        rollout.check(self.spaces, config.rollout, self.policy.network.state_size, hindsight=config.hindsight)

    def mostly_absurd(self, rollout: Rollout) -> str | None:
        """The name of a reading that is far from the run's statistics in most of these steps."""
        return self._lone_policy.normalizer.mostly_absurd(rollout, self.statistics)

    def observe(self, batch: Rollout) -> None:
        self.learner.observe(self._failed_steps.resolve(batch, self._lone_policy.normalizer))

    def published(self) -> tuple[Array, Array]:
        """The parameters and the statistics that actors get."""
        return self.live.parameters, self.statistics

    def start(self, checkpoint: Checkpoint | None, directory: Path, *, weights_only: bool) -> None:
        """Sets all of the live state, since under A3C it still holds what a learner that died left."""
        if checkpoint:
            checkpoint.check_fits(self.spaces, self.config.simulator, any_version=weights_only)
            if checkpoint.config.head != self.config.head:
                raise UsageError(
                    f"--algo {self.config.algo} cannot start from a policy of --algo {checkpoint.config.algo}"
                )
            self._fitted_to_tasks(checkpoint).load_into(self.policy)
        resumed = None if weights_only else checkpoint
        counters = resumed.counters if resumed else Counters()
        self.live.parameters[:] = self.policy.network.parameters
        self.statistics = self.policy.normalizer.statistics
        self.learner.restore(LearnerState(resumed.optimizer, resumed.rule) if resumed else None, directory)
        if checkpoint and weights_only:
            self.learner.start_from(LearnerState(checkpoint.optimizer, checkpoint.rule))
        self.live.steps.total, self.live.version.total = counters.steps, counters.version
        self.live.seconds = counters.seconds

    def _fitted_to_tasks(self, checkpoint: Checkpoint) -> Checkpoint:
        had, has = checkpoint.config.popart_tasks, self.config.popart_tasks
        if had == has:
            return checkpoint
        parameters, statistics = for_other_tasks(checkpoint.parameters, checkpoint.statistics, had, has)
        return dataclasses.replace(checkpoint, parameters=parameters, statistics=statistics)

    def actor_values(self) -> dict[str, float]:
        values = self.learner.actor_values()
        return values | {"stage": float(self.stage)} if self.stage else values

    def compute(self, job: Job) -> Update | None:
        """Leaves the live weights alone, so it can run in a thread while they are being served."""
        self.policy.normalizer.load(self.statistics)
        self.policy.network.load(self.live.parameters)
        with np.errstate(all="ignore"):
            update = job()
        if update and not math.isfinite(update.delta @ update.delta):
            raise NonFinite("the delta is not finite")
        return update

    def apply(self, update: Update) -> None:
        self.live.add(update.delta)
        self.merge_statistics(update.moments)

    def merge_statistics(self, moments: Array) -> None:
        if moments.shape == self.statistics.shape and plausible(merged := merge(self.statistics, moments)):
            if isinstance(normalizer := self.policy.normalizer, PopArtNormalizer):
                weights = self.policy.layout.views(self.live.parameters)
                normalizer.preserve_values(self.statistics, merged, weights, self.config.reward_scale)
            self.statistics = merged

    def checkpoint(self, counters: Counters) -> Checkpoint:
        """A private copy."""
        live = self.live
        return Checkpoint(
            self.config,
            self.spaces,
            dataclasses.replace(
                counters, steps=live.steps.total, version=live.version.total, seconds=live.seconds
            ),
            self.policy.layout.views(live.parameters.copy()),
            self.statistics,
            *self.learner.state(),
        )
