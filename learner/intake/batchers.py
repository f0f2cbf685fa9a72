"""Gathers rollouts into batches, and decides when each actor may send another.

An actor may have only so many rollouts waiting here. It gets a credit back for each that stops waiting. So
when the learner falls behind, actors pause, where otherwise memory and lag would grow without bound.
"""

from abc import ABC, abstractmethod
from collections import Counter, deque
from dataclasses import dataclass

from a3c.data.rollout import Rollout
from a3c.learner.intake.duplicates import TakenRollouts
from a3c.learner.intake.forming import FormingBatch
from a3c.learner.intake.hosts import Host, HostRegistry, WorkerRecord
from a3c.learner.intake.server import Peer, Server
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.transport import protocol


@dataclass(eq=False)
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

    def __init__(
        self, model: Model, server: Server, registry: HostRegistry, metrics: Metrics, taken: TakenRollouts
    ) -> None:
        self._config, self._model = model.config, model
        self._server, self._registry, self._metrics = server, registry, metrics
        self._backlog: deque[PendingRollout] = deque()
        self._waiting: Counter[tuple[int, int]] = Counter()
        self._taken = taken
        self._forming = FormingBatch(self._config.rollout)
        self._in_forming: list[PendingRollout] = []
        self._observed: list[PendingRollout] = []
        self._observed_batch: Rollout | None = None  # until its update starts, unless the `Learner` keeps it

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

    @property
    @abstractmethod
    def batch_steps(self) -> int: ...

    @abstractmethod
    def pass_over(self, pending: PendingRollout) -> None:
        """For a rollout that must not be learned from, by a worker that stays in the run."""

    @abstractmethod
    def after_update(self, learned: list[PendingRollout]) -> None:
        """Called once the weights that came of these rollouts are published."""

    def put(self, pending: PendingRollout) -> None:
        if self._taken.has(pending.source, pending.delivery.rollout):
            self._credit_copy(pending)
            return
        if twin := self._twin_of(pending):
            # The first copy has the episodes, and the second says where the credit must go now.
            twin.host, twin.peer, twin.delivery.lease = pending.host, pending.peer, pending.delivery.lease
            twin.delivery.sequence = max(twin.delivery.sequence, pending.delivery.sequence)
            return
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
                self._enter(pending)
            if self._is_full():
                self._hand_over()

    def restore(self, batch: Rollout, *, at_once: bool) -> None:
        """Takes a checkpoint's batch, whose steps are counted already."""
        self._forming.add_saved(batch)
        if at_once or 0 < self.batch_steps <= self._forming.size:
            self._hand_over()

    def take_in_all(self) -> None:
        """At a stop: what is waiting goes to where it will be saved, wanted or not."""
        while self._backlog:
            self._enter(pending := self._remove(self._backlog[0]))
            self._credit(pending)
            if self._model.learner.keeps_batches:
                self._hand_over()

    def unlearned(self) -> list[Rollout]:
        """The steps that are counted, but that neither an update nor the `Learner` has taken for good."""
        return [part for part in (self._observed_batch, self._forming.joined()) if part]

    def missing_steps(self) -> int:
        return max(0, self.batch_steps - self._forming.size)

    def take_observed(self) -> list[PendingRollout]:
        """The rollouts that the `Learner` has been given since the last call."""
        observed, self._observed, self._observed_batch = self._observed, [], None
        return observed

    def drop(self, pending: PendingRollout) -> None:
        pending.record.drops += 1
        self._metrics.dropped += 1
        self._credit(pending)

    def _enter(self, pending: PendingRollout) -> None:
        delivery = pending.delivery
        self._model.live.steps.add(delivery.rollout.steps)
        scores, rollout = self._metrics.scores, delivery.rollout
        pending.host.add_episodes(scores.add(delivery.episodes, delivery.episode_count))
        if self._config.tasks:
            scores.add_steps(zip(rollout.tasks.tolist(), rollout.valid.sum(axis=0).tolist(), strict=True))
        self._taken.add(pending.source, delivery.rollout)
        self._forming.add(delivery.rollout)
        self._in_forming.append(pending)

    def _hand_over(self) -> None:
        if not (batch := self._forming.joined()):
            return
        self._model.observe(batch)
        self._observed += self._in_forming
        self._observed_batch = None if self._model.learner.keeps_batches else batch
        self._forming, self._in_forming = FormingBatch(self._config.rollout), []

    def _twin_of(self, pending: PendingRollout) -> PendingRollout | None:
        """A copy of the same rollout that is still waiting."""
        if not self._waiting[pending.source] or (sequence := pending.delivery.rollout.sequence) is None:
            return None
        own = (other for other in self._backlog if other.source == pending.source)
        return next((other for other in own if other.delivery.rollout.sequence == sequence), None)

    def _credit_copy(self, pending: PendingRollout) -> None:
        """For a rollout that has entered a batch before."""
        self._credit(pending)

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
        return self._forming.size >= self.batch_steps

    @property
    def batch_steps(self) -> int:
        return self._model.learner.batch_steps

    def pass_over(self, pending: PendingRollout) -> None:
        self.drop(pending)

    def after_update(self, learned: list[PendingRollout]) -> None:
        """Their credits went back as they entered the batch."""
