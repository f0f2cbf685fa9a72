"""Several synchronous learners on `torch.distributed`, as in the IMPALA paper.

Rank 0 scatters each batch, sums the gradients, clips and steps, and broadcasts the result. That moves as many
bytes as an all-reduce, but the ranks' weights are identical even on processors that round differently.
"""

import contextlib
import os
import time
from collections.abc import Iterator

import msgspec
import numpy as np
import torch

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.errors import RunFailed
from a3c.learner.distributed.group import Command, Group
from a3c.learner.rules.impala import Impala
from a3c.learning.losses import Stats
from a3c.learning.optim import OPTIMIZERS, Optimizer
from a3c.policies.network_policy import NetworkPolicy
from a3c.transport import protocol

STATS = ("policy_loss", "value_loss", "entropy", "total_loss")
KEEP_ALIVE_SECONDS = 5


class ShardedImpala(Impala):
    """Rank 0's rule: IMPALA's, with the gradient of each batch shared out among the ranks."""

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        with _rank_failures():
            self._group = Group(config.device)
            self._tell(
                Command.SET_UP, protocol.Settings({"config": config.to_dict(), "spaces": policy.spaces}, "")
            )
        self._in_step = False

    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        network, group = self.policy.network, self._group
        with _rank_failures():
            if not self._in_step:  # at the start, and after a gradient that was dropped
                self._share(network.parameters)
            self._in_step = False
            own, *others = batch.split(group.size)
            for rank, shard in enumerate(others, 1):
                group.send(rank, Command.COMPUTE, protocol.Delivery(0, 0, 0, 0, shard, [], 0))
            group.broadcast(self.policy.normalizer.statistics)
            mean = group.sum_on_first(weighted_gradient(self, own)) / batch.steps
            delta = self.optimizer.delta(mean[len(STATS) :], lr, self.config.max_grad_norm)
            self._share(network.parameters + delta)
            self._in_step = True
        return delta, dict(zip(STATS, mean[: len(STATS)].tolist(), strict=True))

    def idle(self) -> None:
        """Keeps in touch, so that a wait for rollouts is not taken for a death, and a death is noticed."""
        if time.monotonic() - self._told_at > KEEP_ALIVE_SECONDS:
            with _rank_failures():
                self._tell(Command.WAIT)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # they may have had the stop signal too
            self._tell(Command.STOP)

    def _share(self, parameters: Array) -> None:
        self._tell(Command.TAKE_WEIGHTS)
        self._group.broadcast(parameters)

    def _tell(self, command: Command, message: protocol.Message | None = None) -> None:
        for rank in range(1, self._group.size):
            self._group.send(rank, command, message)
        self._told_at = time.monotonic()


def weighted_gradient(rule: Impala, shard: Rollout) -> Array:
    """Stats and gradient, times the shard's steps, so that uneven shards sum to the whole batch's."""
    if not shard.steps:
        return np.zeros(len(STATS) + rule.policy.layout.size, np.float32)
    gradient, stats = rule.gradient(shard)
    return np.concatenate(
        [[stats[name] * shard.steps for name in STATS], gradient * shard.steps], dtype=np.float32
    )


def follow(device: str) -> Iterator[Array]:
    """The life of every other rank. Yields its weights each time that they change."""
    with _rank_failures():
        choose_gpu()
        group = Group(device)
        settings = group.receive()[1].settings
        config = Config.from_dict(settings["config"])
        policy = NetworkPolicy(config, msgspec.convert(settings["spaces"], Spaces), config.device)
        rule = Impala(config, policy, OPTIMIZERS[config.optimizer](0))
        while True:
            match group.receive():
                case Command.COMPUTE, delivery:
                    policy.normalizer.load(group.broadcast(policy.normalizer.statistics))
                    group.sum_on_first(weighted_gradient(rule, delivery.rollout))
                case Command.TAKE_WEIGHTS, _:
                    policy.network.load(group.broadcast(policy.network.parameters))
                    yield policy.network.parameters
                case Command.STOP, _:
                    return


def choose_gpu() -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


@contextlib.contextmanager
def _rank_failures() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RunFailed(f"a learner rank failed: {error}") from error
