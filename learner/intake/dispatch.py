"""Acts on each message that reaches the learner, and hands out the credits."""

from a3c.config.settings import Config
from a3c.errors import ProtocolError
from a3c.learner.guard import DivergenceGuard
from a3c.learner.intake.batchers import Batch, Batcher, PendingRollout
from a3c.learner.intake.hosts import HostRegistry
from a3c.learner.intake.server import Peer, Server
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.transport import protocol


class Dispatcher:
    def __init__(
        self, server: Server, model: Model, registry: HostRegistry, metrics: Metrics, guard: DivergenceGuard
    ) -> None:
        self._server, self._model, self._registry, self._metrics, self._guard = (
            server,
            model,
            registry,
            metrics,
            guard,
        )
        self._config = model.config
        self.batcher = Batcher(model.config)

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
                    self._server.send(peer, settings_for_hosts(self._config))
                case protocol.Join():
                    self._registry.join(peer, message)
                case protocol.Leave():
                    self._registry.leave(peer, message)
                case _:
                    raise ProtocolError(f"a host may not send {type(message).__name__}")
        except ProtocolError as error:
            self._server.reject(peer, error)

    def fill_batch(self) -> None:
        """Steps count, and credits return, as rollouts enter the batch; under `--sync`, after its update."""
        live = self._model.live
        while self._config.progress(live.steps.total, 0.0) < 1:
            if not (rollouts := self.batcher.next_admitted(self._registry.hosts)):
                return
            for pending in rollouts:
                live.steps.add(pending.delivery.rollout.steps)
                self._metrics.add_episodes(pending.delivery.episodes, pending.delivery.episode_count)
                if not self._config.sync:
                    self._credit(pending)
            self.batcher.extend(rollouts)
        self.batcher.flush()

    def start_round(self, learned: Batch) -> None:
        """After a synchronous update. What a newcomer delivered during it is already one version old."""
        for pending in learned.rollouts:
            self._credit(pending)
        for pending in self.batcher.drain():
            self._drop(pending)

    def _credit(self, pending: PendingRollout) -> None:
        delivery = pending.delivery
        self._server.send(pending.peer, protocol.Credit(delivery.lease, delivery.worker, delivery.sequence))

    def _take_delivery(self, peer: Peer, delivery: protocol.Delivery) -> None:
        if not (host := self._registry.sender(peer, delivery.lease, delivery.worker)):
            return
        config, pending = self._config, PendingRollout(host, peer, delivery)
        lag = self._model.live.version.total - delivery.version
        try:
            delivery.rollout.check(self._model.spaces, config.rollout, self._model.policy.network.state_size)
            if lag < 0:
                raise ProtocolError(f"version {delivery.version} has not been published")
        except ProtocolError:
            self._drop(pending)
            raise
        max_lag = 0 if config.sync else config.max_lag
        if max_lag is not None and lag > max_lag:
            pending.record.lag = lag
            self._drop(pending)
        elif displaced := self.batcher.put(pending):
            self._drop(displaced)

    def _drop(self, pending: PendingRollout) -> None:
        pending.record.drops += 1
        self._metrics.dropped += 1
        self._credit(pending)

    def _take_progress(self, peer: Peer, progress: protocol.Progress) -> None:
        if not (host := self._registry.sender(peer, progress.lease, progress.worker)):
            return
        record = host.workers[progress.worker]
        record.drops += progress.dropped
        self._metrics.dropped += progress.dropped
        self._metrics.add_episodes(progress.episodes, progress.episode_count)
        if not progress.updates:
            self._guard.dropped(progress.dropped)
        else:
            self._guard.applied()
            record.lag = progress.lag / progress.updates
            self._metrics.add_updates(progress.stats | {"lag_mean": progress.lag}, progress.updates)
            self._model.merge_statistics(progress.moments)


def settings_for_hosts(config: Config) -> protocol.Settings:
    return protocol.Settings({name: value for name, value in config.to_dict().items() if name != "init_from"})
