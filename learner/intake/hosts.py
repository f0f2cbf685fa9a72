"""Who is in the run: admits hosts, notices when they fall silent, and keeps their weights fresh."""

import logging
import secrets
import time
from collections import deque
from dataclasses import dataclass, field

from a3c.clock import AwakeClock
from a3c.config import for_hosts
from a3c.config.settings import Config
from a3c.data.rollout import Episode
from a3c.errors import ProtocolError, printable
from a3c.learner.intake.server import Peer, Server
from a3c.learner.model import Model
from a3c.learner.scores.episodes import HOST_WINDOW
from a3c.transport import protocol

log = logging.getLogger(__name__)


@dataclass
class WorkerRecord:
    """What the learner has seen of one worker."""

    lag: float | None = None  # of its latest rollout or report
    drops: int = 0
    refused_in_a_row: int = 0  # rollouts that did not fit the run


@dataclass(eq=False)
class Host:
    """One machine's workers, and how far its copy of the weights has come."""

    name: str
    workers: list[WorkerRecord]
    peer: Peer | None = None  # None for the learner's own
    host_id: int = 0
    lease: int = field(default_factory=lambda: 1 + secrets.randbits(62))
    health: list[protocol.Health] = field(default_factory=list)
    heard_at: float = 0.0
    sent_version: int = -1
    sent_at: float = 0.0
    acknowledged: bool = True
    warned: bool = False
    usual_at: float = field(default_factory=time.monotonic)  # when its readings last fitted the statistics
    recent_returns: deque[float] = field(default_factory=lambda: deque(maxlen=HOST_WINDOW))

    def add_episodes(self, episodes: list[Episode]) -> None:
        self.recent_returns.extend(episode.score for episode in episodes if not episode.failed)


class HostRegistry:
    """The hosts of a run. Each gets a new lease when it joins, so that older messages can be told apart."""

    def __init__(self, server: Server, model: Model, local_workers: int) -> None:
        self._server, self._model = server, model
        self.local = Host("local", [WorkerRecord() for _ in range(local_workers)])
        self._remote: dict[Peer, Host] = {}
        self._clock = AwakeClock()
        server.name_of = self.name_of

    @property
    def hosts(self) -> list[Host]:
        return [self.local, *self._remote.values()]

    def sender(self, peer: Peer, lease: int, worker: int = 0) -> Host | None:
        """None for a message under an old lease. A host that we do not know is asked to rejoin."""
        host = self._remote.get(peer) if peer.remote else self.local
        if host is None:
            self._server.send(peer, protocol.Rejoin(lease))
        if host is None or host.lease != lease:
            return None
        if worker >= len(host.workers):
            raise ProtocolError(f"it has no worker {worker}")
        host.heard_at = self._clock.now()
        return host

    def name_of(self, peer: Peer) -> str:
        if peer in self._remote:
            return self._remote[peer].name
        return "a host" if peer.remote else "a local worker"

    def join(self, peer: Peer, join: protocol.Join) -> None:
        name = printable(join.name)
        if reason := self._reason_to_refuse(join):
            log.warning("refused %s: %s", name, printable(reason)[:1000])
            self._server.send(peer, protocol.Refused(reason))
            return
        records = [WorkerRecord() for _ in range(join.workers)]
        # A host that lost its connection may come back before we have missed it.
        self._remote = {own: host for own, host in self._remote.items() if host.host_id != join.host_id}
        if any(host.name == name for host in self.hosts):
            name = f"{name}-{join.host_id % 10_000:04d}"
        self._remote[peer] = host = Host(name, records, peer, join.host_id, heard_at=self._clock.now())
        self._send_weights(host, peer)
        log.info("%s joined with %d workers", name, join.workers)

    def heartbeat(self, peer: Peer, beat: protocol.Heartbeat) -> None:
        if not (host := self.sender(peer, beat.lease)):
            return
        if beat.version == host.sent_version:
            host.acknowledged, host.warned = True, False
        if beat.workers:  # without them it only acknowledges weights
            host.health = beat.workers[: len(host.workers)]
            self._server.send(peer, protocol.Echo(host.lease, beat.sent_at))

    def leave(self, peer: Peer, leave: protocol.Leave) -> None:
        joined = self._remote.pop(peer, None)
        level, what = (logging.INFO, "left") if joined else (logging.WARNING, "will not join")
        log.log(level, "%s %s: %s", printable(leave.name), what, printable(leave.reason))

    def offer_weights(self, *, to_all: bool = False) -> None:
        """At most one set is on its way to a host, so a slow one gets the newest and builds no queue.

        With `to_all`, they also go to hosts that have not acknowledged the last set.
        """
        for peer, host in self._remote.items():
            if (host.acknowledged or to_all) and host.sent_version != self._model.live.version.total:
                self._send_weights(host, peer)

    def check_links(self, timeout: float) -> None:
        now = self._clock.now()
        for peer, host in list(self._remote.items()):
            if now - host.heard_at > timeout:
                log.warning("%s is lost: silence for %g s", host.name, timeout)
                del self._remote[peer]
            elif not (host.acknowledged or host.warned) and now - host.sent_at > timeout / 2:
                log.warning("weights have not reached %s for %g s", host.name, timeout / 2)
                host.warned = True

    def announce_finished(self) -> None:
        """Tell the hosts that the run is over, and give them a moment to hear it."""
        for peer in self._remote:
            self._server.send(peer, protocol.Finished())
        deadline = time.monotonic() + 3
        while self._remote and time.monotonic() < deadline:
            for peer, message in self._server.receive(0.1):
                if isinstance(message, protocol.Leave):
                    self._remote.pop(peer, None)
                elif isinstance(message, protocol.Hello | protocol.Join):
                    self._server.send(peer, protocol.Finished())

    def weights_for(self, host: Host) -> protocol.Weights:
        model = self._model
        return protocol.Weights(
            host.lease, model.live.version.total, *model.published(), model.actor_values()
        )

    def _reason_to_refuse(self, join: protocol.Join) -> str | None:
        if join.digest != settings_for_hosts(self._model.config).digest:
            return "its workers were set up from other settings than the run's"
        if difference := join.spaces.difference(self._model.spaces):
            return difference
        if join.network != (ours := str(self._model.policy.layout)):
            return f"the network has {join.network}, where the run has {ours}"
        return None

    def _send_weights(self, host: Host, peer: Peer) -> None:
        weights = self.weights_for(host)
        host.sent_version, host.sent_at, host.acknowledged = weights.version, self._clock.now(), False
        self._server.send(peer, weights)


def settings_for_hosts(config: Config) -> protocol.Settings:
    settings = for_hosts.acting_settings(config)
    return protocol.Settings(settings, for_hosts.digest(settings))
