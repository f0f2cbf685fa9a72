"""Acts on each message that reaches the learner, and hands out the credits."""

from a3c.config.settings import Config
from a3c.errors import ProtocolError
from a3c.learner.guard import Guard
from a3c.learner.intake.batchers import Batch, Batcher, Parcel
from a3c.learner.intake.hosts import Roster
from a3c.learner.intake.server import Peer, Server
from a3c.learner.metrics import Ledger
from a3c.learner.model import Model
from a3c.transport import protocol


class Intake:
    def __init__(self, server: Server, model: Model, roster: Roster, ledger: Ledger, guard: Guard) -> None:
        self._server, self._model, self._roster, self._ledger, self._guard = (
            server,
            model,
            roster,
            ledger,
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
                    self._roster.heartbeat(peer, message)
                case protocol.Hello():
                    self._server.send(peer, settings_for_hosts(self._config))
                case protocol.Join():
                    self._roster.join(peer, message)
                case protocol.Leave():
                    self._roster.leave(peer, message)
                case _:
                    raise ProtocolError(f"a host may not send {type(message).__name__}")
        except ProtocolError as error:
            self._server.reject(peer, error)

    def fill_batch(self) -> None:
        """Steps count, and credits return, as rollouts enter the batch; under `--sync`, after its update."""
        live = self._model.live
        while self._config.progress(live.steps.total, 0.0) < 1:
            if not (parcels := self.batcher.next_admitted(self._roster.hosts)):
                return
            for parcel in parcels:
                live.steps.add(parcel.delivery.rollout.steps)
                self._ledger.add_episodes(parcel.delivery.episodes, parcel.delivery.episode_count)
                if not self._config.sync:
                    self._credit(parcel)
            self.batcher.extend(parcels)
        self.batcher.flush()

    def start_round(self, learned: Batch) -> None:
        """After a synchronous update. What a newcomer delivered during it is already one version old."""
        for parcel in learned.parcels:
            self._credit(parcel)
        for parcel in self.batcher.drain():
            self._drop(parcel)

    def _credit(self, parcel: Parcel) -> None:
        delivery = parcel.delivery
        self._server.send(parcel.peer, protocol.Credit(delivery.lease, delivery.worker, delivery.sequence))

    def _take_delivery(self, peer: Peer, delivery: protocol.Delivery) -> None:
        if not (host := self._roster.sender(peer, delivery.lease, delivery.worker)):
            return
        config, parcel = self._config, Parcel(host, peer, delivery)
        lag = self._model.live.version.total - delivery.version
        try:
            delivery.rollout.check(self._model.spaces, config.rollout, self._model.policy.network.state_size)
            if lag < 0:
                raise ProtocolError(f"version {delivery.version} has not been published")
        except ProtocolError:
            self._drop(parcel)
            raise
        max_lag = 0 if config.sync else config.max_lag
        if max_lag is not None and lag > max_lag:
            parcel.record.lag = lag
            self._drop(parcel)
        elif displaced := self.batcher.put(parcel):
            self._drop(displaced)

    def _drop(self, parcel: Parcel) -> None:
        parcel.record.drops += 1
        self._ledger.dropped += 1
        self._credit(parcel)

    def _take_progress(self, peer: Peer, progress: protocol.Progress) -> None:
        if not (host := self._roster.sender(peer, progress.lease, progress.worker)):
            return
        record = host.workers[progress.worker]
        record.drops += progress.dropped
        self._ledger.dropped += progress.dropped
        self._ledger.add_episodes(progress.episodes, progress.episode_count)
        self._guard.watch(progress.stats, dropped=progress.dropped)
        if progress.updates:
            record.lag = progress.lag / progress.updates
            self._ledger.add_updates(progress.stats | {"lag_mean": progress.lag}, progress.updates)
            self._model.absorb(progress.moments)


def settings_for_hosts(config: Config) -> protocol.Settings:
    return protocol.Settings({name: value for name, value in config.to_dict().items() if name != "init_from"})
