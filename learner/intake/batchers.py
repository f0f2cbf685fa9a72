"""Gathers deliveries into batches. Its backlog is where credits are held back from actors that run ahead."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learner.intake.hosts import Host, WorkerRecord
from a3c.learner.intake.server import Peer
from a3c.transport import protocol


@dataclass(frozen=True, eq=False)
class PendingRollout:
    host: Host
    peer: Peer
    delivery: protocol.Delivery

    @property
    def source(self) -> tuple[int, int]:
        return self.host.host_id, self.delivery.worker

    @property
    def record(self) -> WorkerRecord:
        return self.host.workers[self.delivery.worker]


@dataclass(frozen=True)
class Batch:
    rollouts: list[PendingRollout]
    rollout: Rollout


class Batcher:
    """Holds at most one batch, joined and ready, and behind it a bounded backlog per worker."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._limit = 1 if config.sync else config.credits + protocol.MAX_EXTRA_CREDITS
        self._backlog: deque[PendingRollout] = deque()
        self._waiting: Counter[tuple[int, int]] = Counter()
        self._forming: list[PendingRollout] = []
        self._size = 0
        self.ready: Batch | None = None

    def put(self, pending: PendingRollout) -> PendingRollout | None:
        """Returns the worker's oldest parcel, if it had to make way."""
        self._backlog.append(pending)
        self._waiting[pending.source] += 1
        if self._waiting[pending.source] <= self._limit:
            return None
        return self._remove(next(other for other in self._backlog if other.source == pending.source))

    def next_admitted(self, hosts: Sequence[Host]) -> list[PendingRollout]:
        """What may leave the backlog now: the oldest parcel, or under `--sync` one from every worker."""
        if self.ready or not self._backlog:
            return []
        if not self._config.sync:
            return [self._remove(self._backlog[0])]
        for departed in [pending for pending in self._backlog if pending.host not in hosts]:
            self._remove(departed)
        if len(self._backlog) < sum(len(host.workers) for host in hosts):
            return []
        in_order = sorted(
            self._backlog, key=lambda pending: pending.source
        )  # arrival order is not reproducible
        return [self._remove(pending) for pending in in_order]

    def drain(self) -> list[PendingRollout]:
        return [self._remove(pending) for pending in list(self._backlog)]

    def extend(self, rollouts: list[PendingRollout]) -> None:
        self._forming += rollouts
        self._size += sum(pending.delivery.rollout.valid.size for pending in rollouts)
        if self._config.sync or self._size >= self._config.batch:
            self.flush()

    def flush(self) -> None:
        if self._forming and not self.ready:
            self.ready = Batch(self._forming, Rollout.join([p.delivery.rollout for p in self._forming]))
            self._forming, self._size = [], 0

    def _remove(self, pending: PendingRollout) -> PendingRollout:
        self._backlog.remove(pending)
        self._waiting[pending.source] -= 1
        if not self._waiting[pending.source]:
            del self._waiting[pending.source]  # or every host that ever joined would stay
        return pending
