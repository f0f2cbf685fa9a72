"""The learner's model: live weights, the rule that moves them, and the normaliser statistics that it owns."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.errors import NonFinite, UsageError
from a3c.learner.rules import build_rule
from a3c.learning.losses import Stats
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import merge, plausible
from a3c.storage.checkpoint import Checkpoint, Counters
from a3c.transport.shared_memory import ModelSize, SharedModel


class Update(NamedTuple):
    delta: Array
    stats: Stats
    moments: Array  # of the batch; merged afterwards, so that the statistics stand still during an update


class Model:
    def __init__(
        self, config: Config, spaces: Spaces, shared: SharedModel | None = None, ranks: int = 1
    ) -> None:
        self.config, self.spaces = config, spaces
        if ranks > 1:
            from a3c.learner.distributed import ShardedImpala, choose_gpu  # only they need torch.distributed

            choose_gpu()
        self.policy = NetworkPolicy(config, spaces, config.device)
        self.size = ModelSize.of(self.policy)
        self.live = shared or SharedModel(config, self.size)
        self.rule = (ShardedImpala if ranks > 1 else build_rule)(config, self.policy, self.live.optimizer())
        self.statistics = self.policy.normalizer.statistics

    def start(self, checkpoint: Checkpoint | None, *, weights_only: bool) -> None:
        """Set the live state, all of it: under A3C it outlives a learner that died."""
        if checkpoint:
            # Weights may well be carried over to another version of the simulator.
            version = self.spaces.version if weights_only else checkpoint.spaces.version
            if difference := self.spaces.difference(dataclasses.replace(checkpoint.spaces, version=version)):
                raise UsageError(f"the checkpoint does not fit {self.config.env}: {difference}")
            checkpoint.load_into(self.policy)
        resumed = None if weights_only else checkpoint
        counters = resumed.counters if resumed else Counters()
        self.live.parameters[:] = self.policy.network.parameters
        self.statistics = self.policy.normalizer.statistics
        self.rule.optimizer.state[:] = resumed.optimizer if resumed else 0
        self.rule.state.update(resumed.rule if resumed else {})
        self.live.steps.total, self.live.version.total = counters.steps, counters.version
        self.live.seconds = counters.seconds

    def compute(self, batch: Rollout, lr: float) -> Update:
        """Leaves the live weights alone, so it can run in a thread while they are being served."""
        normalizer = self.policy.normalizer
        moments, first = normalizer.measure(batch), not self.statistics.any()
        # With no statistics yet, the first batch supplies its own rather than be learned from unscaled.
        normalizer.load(moments if first else self.statistics)
        self.policy.network.load(self.live.parameters)
        with np.errstate(all="ignore"):
            delta, stats = self.rule.update(batch, lr)
        delta = self.policy.layout.flatten(delta)
        if not math.isfinite(delta @ delta):
            raise NonFinite("the delta is not finite")
        return Update(delta, {name: float(value) for name, value in stats.items()}, moments)

    def apply(self, update: Update) -> None:
        self.live.add(update.delta)
        self.merge_statistics(update.moments)

    def merge_statistics(self, moments: Array) -> None:
        if moments.shape == self.statistics.shape and plausible(merged := merge(self.statistics, moments)):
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
            self.rule.optimizer.state.copy(),
            {name: np.array(array) for name, array in self.rule.state.items()},
        )
