"""Gathers rollouts into batches, and decides when each actor may send another.

An actor may have only so many rollouts waiting here. It gets a credit back for each that stops waiting. So
when the learner falls behind, actors pause, where otherwise memory and lag would grow without bound.
"""

from abc import ABC, abstractmethod
from collections import Counter, deque
from dataclasses import dataclass

from a3c.data.rollout import Rollout
from a3c.learner.intake.hosts import Host, HostRegistry, WorkerRecord
from a3c.learner.intake.server import Peer, Server
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.transport import protocol


@dataclass(frozen=True, eq=False)
class PendingRollout:
    """A delivery, and who sent it."""

    host: Host
    peer: Peer
    delivery: protocol.Delivery

    @property
    def source(self) -> tuple[int, int]:
        return self.host.host_id, self.delivery.worker

    @property
    def record(self) -> WorkerRecord:
        return self.host.workers[self.delivery.worker]


class Batcher(ABC):
    """Rollouts wait in a backlog until the `Learner` wants data, and then enter the batch that is forming."""

    def __init__(self, model: Model, server: Server, registry: HostRegistry, metrics: Metrics) -> None:
        self._config, self._model = model.config, model
        self._server, self._registry, self._metrics = server, registry, metrics
        self._backlog: deque[PendingRollout] = deque()
        self._waiting: Counter[tuple[int, int]] = Counter()
        self._forming: list[PendingRollout] = []
        self._forming_size = 0
        self._observed: list[PendingRollout] = []

    @property
    @abstractmethod
    def _max_lag(self) -> int | None:
        """How many updates old a rollout may be when it arrives."""

    @property
    @abstractmethod
    def _max_waiting(self) -> int:
        """How many rollouts one worker may have in the backlog."""

    @abstractmethod
    def _admit(self) -> list[PendingRollout]:
        """Take from the backlog what may enter the batch now."""

    @abstractmethod
    def _is_full(self) -> bool: ...

    @abstractmethod
    def after_update(self, learned: list[PendingRollout]) -> None:
        """Called once the weights that came of these rollouts are published."""

    def put(self, pending: PendingRollout) -> None:
        lag = self._model.live.version.total - pending.delivery.version
        if self._max_lag is not None and lag > self._max_lag:
            pending.record.lag = lag
            self.drop(pending)
            return
        self._backlog.append(pending)
        self._waiting[pending.source] += 1
        if self._waiting[pending.source] > self._max_waiting:
            oldest = next(other for other in self._backlog if other.source == pending.source)
            self.drop(self._remove(oldest))

    def fill(self) -> None:
        """Give the `Learner` batches while it wants them. Steps and episodes count as they enter a batch."""
        steps = self._model.live.steps
        while self._model.learner.wants_data():
            if self._config.progress(steps.total, 0.0) == 1:  # the last batch may be short
                self._hand_over()
                return
            admitted = self._admit()
            if not admitted:
                return
            for pending in admitted:
                delivery = pending.delivery
                steps.add(delivery.rollout.steps)
                self._metrics.add_episodes(delivery.episodes, delivery.episode_count)
                self._forming.append(pending)
                self._forming_size += delivery.rollout.valid.size
            if self._is_full():
                self._hand_over()

    def take_observed(self) -> list[PendingRollout]:
        """The rollouts that the `Learner` has been given since the last call."""
        observed, self._observed = self._observed, []
        return observed

    def drop(self, pending: PendingRollout) -> None:
        pending.record.drops += 1
        self._metrics.dropped += 1
        self._credit(pending)

    def _hand_over(self) -> None:
        if self._forming:
            self._model.learner.observe(Rollout.join([pending.delivery.rollout for pending in self._forming]))
            self._observed += self._forming
            self._forming, self._forming_size = [], 0

    def _credit(self, pending: PendingRollout) -> None:
        delivery = pending.delivery
        self._server.send(pending.peer, protocol.Credit(delivery.lease, delivery.worker, delivery.sequence))

    def _remove(self, pending: PendingRollout) -> PendingRollout:
        self._backlog.remove(pending)
        self._waiting[pending.source] -= 1
        if not self._waiting[pending.source]:
            del self._waiting[pending.source]  # or it would keep a key for every host that ever joined
        return pending


class AsyncBatcher(Batcher):
    """Takes rollouts as they come until they make a batch. Actors never wait for each other."""

    @property
    def _max_lag(self) -> int | None:
        return self._config.max_lag

    @property
    def _max_waiting(self) -> int:
        return self._config.credits + protocol.MAX_EXTRA_CREDITS

    def _admit(self) -> list[PendingRollout]:
        if not self._backlog:
            return []
        oldest = self._remove(self._backlog[0])
        self._credit(oldest)
        return [oldest]

    def _is_full(self) -> bool:
        return self._forming_size >= self._model.learner.batch_steps

    def after_update(self, learned: list[PendingRollout]) -> None:
        """Their credits went back as they entered the batch."""


class SyncBatcher(Batcher):
    """For `--sync`: a batch is one rollout from every worker, and all wait for the next weights."""

    _max_lag = 0
    _max_waiting = 1

    def _admit(self) -> list[PendingRollout]:
        hosts = self._registry.hosts
        for departed in [pending for pending in self._backlog if pending.host not in hosts]:
            self._remove(departed)
        if len(self._backlog) < sum(len(host.workers) for host in hosts):
            return []
        # The order of arrival differs from run to run, and would change the order of the sums.
        return [
            self._remove(pending) for pending in sorted(self._backlog, key=lambda pending: pending.source)
        ]

    def _is_full(self) -> bool:
        return True

    def after_update(self, learned: list[PendingRollout]) -> None:
        # A credit that reached a host before the new weights would start a rollout with the old ones.
        self._registry.offer_weights(to_all=True)
        for pending in learned:
            self._credit(pending)
        for pending in list(self._backlog):  # from a host that joined during the update, so already stale
            self.drop(self._remove(pending))
