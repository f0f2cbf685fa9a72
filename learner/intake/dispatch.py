"""Checks each message that reaches the learner, and passes it to the part that it concerns."""

import math
import time

from a3c.data.rollout import Episode
from a3c.errors import ProtocolError, RunFailed, printable
from a3c.learner.guard import DivergenceGuard
from a3c.learner.intake.batchers import Batcher, PendingRollout
from a3c.learner.intake.host_screen import HostScreen
from a3c.learner.intake.hosts import HostRegistry, settings_for_hosts
from a3c.learner.intake.server import Peer, Server
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.learner.scores.episodes import WINDOW
from a3c.transport import protocol

MAX_REFUSED_IN_A_ROW = 20


class Dispatcher:
    """Acts on messages. One that does not fit the run is counted and dropped, and disturbs nothing else."""

    def __init__(
        self,
        server: Server,
        model: Model,
        registry: HostRegistry,
        batcher: Batcher,
        metrics: Metrics,
        guard: DivergenceGuard,
    ) -> None:
        self._server, self._model, self._registry = server, model, registry
        self._batcher, self._metrics, self._guard = batcher, metrics, guard
        self._screen = HostScreen(model, registry)

    def handle(self, peer: Peer, message: protocol.Message) -> None:
        try:
            match message:
                case protocol.Delivery():
                    self._take_delivery(peer, message)
                case protocol.Progress() if not peer.remote:
                    self._take_progress(peer, message)
                case protocol.Heartbeat():
                    self._registry.heartbeat(peer, message)
                case protocol.Hello():
                    self._server.send(peer, settings_for_hosts(self._model.config))
                case protocol.Join():
                    self._registry.join(peer, message)
                case protocol.Leave():
                    self._registry.leave(peer, message)
                case _:
                    raise ProtocolError(f"a host may not send {type(message).__name__}")
        except ProtocolError as error:
            self._server.reject(peer, error)

    def _take_delivery(self, peer: Peer, delivery: protocol.Delivery) -> None:
        if not (host := self._registry.sender(peer, delivery.lease, delivery.worker)):
            return
        model, pending = self._model, PendingRollout(host, peer, delivery)
        try:
            model.check(delivery.rollout)
            self._check_tasks(delivery)
            if delivery.version > model.live.version.total:
                raise ProtocolError(f"version {delivery.version} has not been published")
        except ProtocolError as error:
            self._batcher.drop(pending)
            pending.record.refused_in_a_row += 1
            self._raise_if_nothing_is_accepted(error)
            raise
        pending.record.refused_in_a_row = 0
        if self._screen.passes(host, delivery.rollout):
            self._batcher.put(pending)
        else:
            self._batcher.pass_over(pending)

    def _check_tasks(self, delivery: protocol.Delivery) -> None:
        named = {episode.task for episode in delivery.episodes}
        if "task" in delivery.rollout.columns:
            named.update(delivery.rollout.columns["task"].tolist())
        if not all(0 <= task < max(1, len(self._model.config.tasks)) for task in named):
            raise ProtocolError("it names a task that the run does not have")

    def _raise_if_nothing_is_accepted(self, error: ProtocolError) -> None:
        records = [record for host in self._registry.hosts for record in host.workers]
        if all(record.refused_in_a_row >= MAX_REFUSED_IN_A_ROW for record in records):
            raise RunFailed(f"every worker's rollouts keep being refused: {printable(str(error))}")

    def _take_progress(self, peer: Peer, progress: protocol.Progress) -> None:
        if not (host := self._registry.sender(peer, progress.lease, progress.worker)):
            return
        record = host.workers[progress.worker]
        record.drops += progress.dropped
        self._metrics.dropped += progress.dropped
        # A report covers half a second, so with short episodes it would fill the whole window by itself.
        share = math.ceil(WINDOW / len(host.workers))
        scores = self._metrics.scores
        host.add_episodes(scores.add(_latest_of_each_task(progress.episodes, share), progress.episode_count))
        scores.add_steps(enumerate(progress.task_steps))
        host.usual_at = time.monotonic()
        if not progress.updates:
            self._guard.dropped(progress.dropped)
            return
        self._guard.applied()
        record.lag = progress.lag / progress.updates
        self._metrics.add_updates(progress.stats | {"lag_mean": progress.lag}, progress.updates)
        self._model.merge_statistics(progress.moments)


def _latest_of_each_task(episodes: list[Episode], count: int) -> list[Episode]:
    by_task: dict[int, list[Episode]] = {}
    for episode in episodes:
        by_task.setdefault(episode.task, []).append(episode)
    return [episode for own in by_task.values() for episode in own[-count:]]
