"""`a3c worker`: joins this machine to a learner, and rejoins with its simulators still up when it is lost."""

import contextlib
import dataclasses
import logging
import platform
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import zmq

from a3c.config import for_hosts, layers
from a3c.config.common import TimeoutSettings
from a3c.config.fields import settings_of
from a3c.config.settings import Config
from a3c.errors import RunFailed, UsageError, printable
from a3c.journal.reading import leftovers
from a3c.launch.processes import fork_server
from a3c.launch.processes.env_output import CappedTerminal, collecting_output
from a3c.launch.processes.env_process import stop_all
from a3c.launch.processes.interrupts import Interrupted, Interrupts
from a3c.launch.processes.scratch import actor_endpoint, journal_folder, scratch_folder
from a3c.launch.processes.supervisor import Supervisor
from a3c.launch.runs.run_log import RunLog
from a3c.launch.training.learner_address import LearnerAddress, RunOver
from a3c.launch.training.probe import EnvInfo, probe
from a3c.transport import protocol
from a3c.transport.tokens import Token
from a3c.trust import unconfirmed_code
from a3c.workers import linux
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.transport.connection import ConnectionLost, HandshakeFailed, LearnerConnection
from a3c.workers.transport.dialing import Dialer
from a3c.workers.transport.relay import Relay
from a3c.workers.worker import WorkerSpec

log = logging.getLogger(__name__)
REDIAL_SECONDS = 0.5
FAILED_HANDSHAKES_THAT_MEAN_NO = 3
T = TypeVar("T")


@dataclass(frozen=True)
class HostSetup:
    """What a host has built from the learner's settings, and keeps from one connection to the next."""

    setup: EnvSetup
    info: EnvInfo
    relay: Relay
    journals: Path


class RemoteHost:
    """Connects to a learner again and again, and supervises this machine's workers all the while."""

    def __init__(
        self,
        own: Mapping[str, Any],
        trusted: Collection[str],
        name: str,
        scratch: Path,
        context: zmq.SyncContext,
        interrupts: Interrupts,
    ):
        self._own, self._trusted, self._name, self._scratch = own, trusted, name, scratch
        self._context, self._interrupts = context, interrupts
        self._host_id = 1 + secrets.randbits(62)
        self._supervisor = Supervisor()
        self._prepared: HostSetup | None = None
        self._timeout = Config.link_timeout
        self._lost_since = time.monotonic()

    def run(self, learner_address: LearnerAddress, wait: float | None) -> None:
        failed_handshakes, last_reason = 0, ""
        while True:
            try:
                self._try_each(*learner_address.locate())
            except RunOver:
                log.info("The run has finished")
                return
            except ConnectionLost as lost:
                failed_handshakes = failed_handshakes + 1 if isinstance(lost, HandshakeFailed) else 0
                # Once in, a refusal means that another run has taken the port, and ours may yet come back.
                if failed_handshakes >= FAILED_HANDSHAKES_THAT_MEAN_NO and not self._supervisor.slots:
                    raise UsageError(f"refused by the learner: {lost}") from lost
                if wait is not None and time.monotonic() - self._lost_since > wait:
                    raise RunFailed(f"no learner for {wait:g} s: {lost}") from lost
                if failed_handshakes in (0, FAILED_HANDSHAKES_THAT_MEAN_NO) and str(lost) != last_reason:
                    last_reason = str(lost)
                    log.info("Waiting for the learner: %s", last_reason)
            redial_at = time.monotonic() + REDIAL_SECONDS
            while time.monotonic() < redial_at:
                self._idle(0.05)

    def close(self) -> None:
        if self._prepared:
            self._prepared.relay.close()
        if self._interrupts.forced:
            for child in self._supervisor.children:
                child.close()
        stop_all(self._supervisor.children)

    def _try_each(self, addresses: list[str], token: Token) -> None:
        dialer, was_refused = Dialer(addresses, self._idle), False
        for endpoint in dialer.endpoints():
            try:
                self._connect_and_work(endpoint, dialer.trying, token)
            except HandshakeFailed as refusal:  # another run may have this port at one of the addresses
                dialer.note(str(refusal))
                was_refused = True
        raise HandshakeFailed(dialer.report()) if was_refused else ConnectionLost(dialer.report())

    def _connect_and_work(self, endpoint: str, address: str, token: Token) -> None:
        connection, linger_ms = LearnerConnection(self._context, endpoint, token, self._timeout), 0
        try:
            self._join_and_relay(connection, address)
        except HandshakeFailed:
            raise
        except ConnectionLost as lost:
            raise ConnectionLost(f"{address}: {lost}") from lost
        except BaseException as error:
            reason = str(error).partition("\n")[0][: protocol.MAX_ERROR_LENGTH]
            connection.send(protocol.Leave(self._name, reason))
            linger_ms = 1000
            raise
        finally:
            connection.close(linger_ms)

    def _join_and_relay(self, connection: LearnerConnection, address: str) -> None:
        offered = self._ask(connection, protocol.Hello(), protocol.Settings)
        config = own_config(offered.settings, self._own, self._trusted)
        connection.timeout = self._timeout = config.link_timeout
        prepared = self._apply_settings(config)
        setup, info, relay = prepared.setup, prepared.info, prepared.relay
        join = protocol.Join(
            self._name, self._host_id, config.workers or 1, info.spaces, info.network, offered.digest
        )
        welcome = self._ask(connection, join, protocol.Weights)
        log.info("Joined %s with %d workers on %s", address, join.workers, setup.config.simulator)
        if not self._supervisor.slots:
            endpoint = actor_endpoint(self._scratch)
            self._supervisor.start(
                WorkerSpec(
                    setup,
                    info.spaces,
                    endpoint,
                    relay.published,
                    prepared.journals,
                    self._host_id,
                    remote=True,
                )
            )
        try:
            relay.run(connection, welcome, self._idle, self._supervisor.health)
        except (Interrupted, RunFailed):
            self._send_last_steps(connection, prepared)
            raise
        finally:
            self._lost_since = time.monotonic()
        raise RunOver

    def _send_last_steps(self, connection: LearnerConnection, prepared: HostSetup) -> None:
        for child in self._supervisor.children:
            child.stop()
        relay, config = prepared.relay, prepared.setup.config
        relay.forward_last_deliveries(connection)
        for delivery in leftovers(prepared.journals, config, prepared.info.spaces, relay.published.lease):
            delivery.version = min(delivery.version, relay.published.version)
            connection.send(delivery)

    def _ask(self, connection: LearnerConnection, question: protocol.Upward, expected: type[T]) -> T:
        reply = connection.request(question, self._idle)
        if isinstance(reply, protocol.Finished):
            raise RunOver
        if not isinstance(reply, expected):
            raise ConnectionLost(f"the learner answered with {type(reply).__name__}")
        return reply

    def _apply_settings(self, config: Config) -> HostSetup:
        """Take the run's settings. Simulators are slow to start, so they stay if only timeouts differ."""
        if self._prepared and _without_timeouts(config) != _without_timeouts(self._prepared.setup.config):
            log.info("The run's settings have changed, so the simulators start anew")
            self.close()
            same_env = config.scored_on() == self._prepared.setup.config.scored_on()
            self._supervisor = Supervisor(env_has_worked=same_env and self._supervisor.env_has_worked)
            self._prepared = None
        if self._prepared is None:
            self._prepared = self._prepare(config)
        else:
            self._prepared = dataclasses.replace(self._prepared, setup=EnvSetup(config, self._scratch))
            self._supervisor.set_timeouts(config)
        return self._prepared

    def _prepare(self, config: Config) -> HostSetup:
        fork_server.warm_up(torch=config.asks_for_torch)
        setup = EnvSetup(config, self._scratch)
        info = probe(setup, self._interrupts.check, env_has_worked=self._supervisor.env_has_worked)
        relay = Relay(self._context, actor_endpoint(self._scratch), info.size)
        return HostSetup(setup, info, relay, journal_folder(self._scratch))

    def _idle(self, seconds: float = 0.0) -> None:
        self._interrupts.check()
        self._supervisor.poll(seconds)
        self._supervisor.raise_if_all_failing()


def _without_timeouts(config: Config) -> dict[str, Any]:
    return {name: value for name, value in vars(config).items() if name not in settings_of(TimeoutSettings)}


def own_config(offered: Mapping[str, Any], own: Mapping[str, Any], trusted: Collection[str] = ()) -> Config:
    """The learner's settings under this machine's. Only code that our own command line names is imported."""
    config = layers.override(for_hosts.config_for_acting(offered), {"workers": linux.cores()}, own)
    if offered.get("teacher") and not config.teacher:
        raise UsageError(f"the run needs its teacher here too; add --teacher {printable(offered['teacher'])}")
    if flags := unconfirmed_code(config, own, trusted=trusted):
        raise UsageError(f"the learner names code to run; if you trust it, add {printable(flags)}")
    return config


def attach(
    connect: str,
    token_file: Path | None,
    own: Mapping[str, Any],
    trusted: Collection[str],
    name: str | None,
    wait: float | None,
) -> None:
    if dataclasses.replace(Config(listen="0"), **own).workers == 0:  # checks the values before any waiting
        raise UsageError("workers: must be at least 1, not 0")
    learner_address = LearnerAddress(connect, token_file)
    with RunLog(), Interrupts() as interrupts, scratch_folder() as scratch, zmq.Context() as context:
        host = RemoteHost(own, trusted, (name or platform.node())[:100], scratch, context, interrupts)
        with collecting_output(scratch, CappedTerminal()), contextlib.closing(host):
            host.run(learner_address, wait)
