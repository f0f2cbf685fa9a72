"""Brings a learner up, from a checkpoint if there is one, and runs it to its end."""

import dataclasses
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import zmq

from a3c import references
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import RunFailed, UsageError, printable
from a3c.learner import events
from a3c.learner.intake.batch_memory import check_batch_fits
from a3c.learner.intake.hosts import settings_for_hosts
from a3c.learner.intake.server import Peer, Server
from a3c.learner.loop import LearnerLoop
from a3c.learner.model import Model
from a3c.learner.multiagent.model import JointModel
from a3c.learner.output.heartbeat import Heartbeat
from a3c.multiagent.choosing import check_preset, check_supported, preset_for
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint, Counters
from a3c.transport import protocol
from a3c.transport.shared_memory import PublishedWeights, SharedModel

log = logging.getLogger(__name__)
Emit = Callable[[events.Event], None]
TICK_SECONDS = 0.02
STOP_WORKERS_SECONDS = 2.0


@dataclass(frozen=True)
class LocalActors:
    """How the learner reaches the actors on its own machine."""

    spaces: Spaces
    endpoint: str
    published: PublishedWeights
    shared: SharedModel | None
    journals: Path


@dataclass(frozen=True)
class LearnerSpec:
    """All that the learner's process is started with."""

    config: Config
    archive: CheckpointArchive
    local: LocalActors | None
    initial: Checkpoint | None  # weights to start from, if the run has no checkpoint of its own
    secret: bytes = b""
    port: int = 0  # where it listened before
    threads: int = 1
    ranks: int = 1


@contextmanager
def open_learner(
    spec: LearnerSpec, context: zmq.SyncContext, emit: Emit, stopping: Callable[[], bool]
) -> Iterator[LearnerLoop | None]:
    """Gives None if it was stopped, or ran out of time, before any worker showed it the spaces."""
    config, local, archive = spec.config, spec.local, spec.archive
    if ":" in config.algo:
        references.find(config.algo)  # a plain import, so that what its module sets up holds in this process
    latest = archive.latest(set_aside=True)
    saved = latest[1] if latest else None
    counters = _counters_to_go_on_from(saved, config)
    heartbeat = Heartbeat(config, spec.ranks, emit)
    with closing(Server(context)) as server:
        if local:
            server.bind_local(local.endpoint)
        port = server.listen(config.listen, spec.secret, spec.port) if config.listen else None
        spaces, first = _known_spaces(local, saved), None
        if spaces is None:
            emit(events.Started(None, port))
            if not (first := _await_first_host(server, config, heartbeat, stopping)):
                emit(events.Done("stopped" if stopping() else "time"))
                yield None
                return
            spaces = first[1].spaces
            heartbeat.expect_long_silence()
            if spaces.groups and (preset := preset_for(config, spaces)) != config.preset:
                log.warning("this env will likely learn better in a new run with --preset %s", preset)
        if spec.ranks > 1:
            from a3c.learner.distributed import choose_gpu  # only several ranks need torch.distributed

            choose_gpu()
        check_supported(config, spaces)
        check_preset(config, spaces)
        kind = JointModel if spaces.groups else Model
        model = kind(config, spaces, local.shared if local else None, spec.ranks)
        check_batch_fits(model)
        model.start(saved or spec.initial, archive.folder.parent, weights_only=not saved)
        if not first:
            emit(events.Started(counters.steps if saved else None, port, counters.stage))
        emit(events.Placed(model.policy.network.device))
        published = local.published if local else None
        with closing(LearnerLoop(model, server, published, archive, counters, emit, heartbeat)) as loop:
            loop.start(saved.batch if saved and saved.was_scored_as(config) else None)
            if first:
                loop.dispatcher.handle(*first)
            yield loop


def run_learner(spec: LearnerSpec, emit: Emit, stopping: Callable[[], bool]) -> None:
    """The body of the learner process."""
    with zmq.Context() as context, open_learner(spec, context, emit, stopping) as loop:
        if loop is None:
            return
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(spec.threads)
        outcome = None
        try:
            while not (outcome or stopping()):
                outcome = loop.tick(TICK_SECONDS)
        except RunFailed:
            loop.save_before_failing()
            raise
        if spec.local and outcome in ("time", "target"):
            _have_workers_stopped(emit, stopping)
        loop.finish(outcome or "stopped", spec.local.journals if spec.local else None)


def _have_workers_stopped(emit: Emit, stopping: Callable[[], bool]) -> None:
    """The launcher signals the workers, and then this process."""
    emit(events.Ending())
    deadline = time.monotonic() + STOP_WORKERS_SECONDS
    while not stopping() and time.monotonic() < deadline:
        time.sleep(0.002)


def _counters_to_go_on_from(saved: Checkpoint | None, config: Config) -> Counters:
    if saved is None:
        return Counters()
    _check_stage(saved, config)
    if saved.was_scored_as(config):
        return saved.counters
    log.info("The env's settings have changed, so its recent returns and its batch start anew")
    stage = saved.counters.stage if config.stages else 0
    tasks = [Counters(steps=own.steps, episodes=own.episodes) for own in saved.counters.tasks]
    return dataclasses.replace(
        saved.counters, recent_returns=[], recent_lengths=[], recent_failures=[], stage=stage, tasks=tasks
    )


def _check_stage(saved: Checkpoint, config: Config) -> None:
    if not (saved.config.stages and config.stages):
        return
    index = saved.counters.stage
    name = saved.config.stages[index].name
    if [stage.name for stage in config.stages[index : index + 1]] != [name]:
        raise UsageError(f"the run is in stage {name!r}, which must stay number {index + 1} of its stages")


def _known_spaces(local: LocalActors | None, saved: Checkpoint | None) -> Spaces | None:
    if local:
        return local.spaces
    return saved.spaces if saved else None


def _await_first_host(
    server: Server, config: Config, heartbeat: Heartbeat, stopping: Callable[[], bool]
) -> tuple[Peer, protocol.Join] | None:
    began = time.monotonic()
    while not stopping() and config.progress(0, time.monotonic() - began) < 1:
        heartbeat.tick()
        for peer, message in server.receive(0.1):
            match message:
                case protocol.Join():
                    return peer, message
                case protocol.Hello():
                    server.send(peer, settings_for_hosts(config))
                case protocol.Leave():
                    log.warning("%s will not join: %s", printable(message.name), printable(message.reason))
    return None
