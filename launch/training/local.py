"""Wires a learner to the workers on its own machine: each in a process, or all in this one."""

import contextlib
import dataclasses
import logging

import zmq

from a3c.config.lookup import find_algorithm
from a3c.launch.processes.env_process import new_vitals, stop_all
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.processes.process import POLL_SECONDS, wait_for
from a3c.launch.processes.scratch import actor_endpoint, journal_folder
from a3c.launch.processes.supervisor import Supervisor
from a3c.launch.training.learner_process import LearnerProcess
from a3c.launch.training.monitor import Monitor, WaitNotice
from a3c.launch.training.probe import EnvInfo, KnownEnv, describe_env, probe
from a3c.learner.startup import LearnerSpec, LocalActors, open_learner
from a3c.transport.shared_memory import PublishedWeights, SharedModel
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase
from a3c.workers.worker import WorkerSpec, open_worker

log = logging.getLogger(__name__)


def describe_local_env(
    setup: EnvSetup, interrupts: Interrupts, known: KnownEnv | None, *, env_has_worked: bool
) -> EnvInfo | None:
    """None for a learner without workers of its own, whose machine may be unable to run the env."""
    if setup.config.serial:
        return describe_env(setup, new_vitals(), known)
    if not setup.config.workers:
        return None
    return probe(setup, WaitNotice(interrupts.check), known, env_has_worked=env_has_worked)


def run_in_processes(
    setup: EnvSetup,
    spec: LearnerSpec,
    seed_offset: int,
    monitor: Monitor,
    interrupts: Interrupts,
    info: EnvInfo | None,
) -> None:
    supervisor = Supervisor(env_has_worked=monitor.env_has_worked)
    if info:
        spec, worker_spec = _connect_specs(setup, spec, info, actor_endpoint(setup.scratch), seed_offset)
    learner = LearnerProcess(spec, monitor)
    try:
        if info:
            supervisor.start(worker_spec)
        monitor.local_health = supervisor.health
        while not (monitor.outcome or monitor.is_ending or monitor.wants_stop or interrupts.received):
            wait_for([learner.child, *supervisor.children], POLL_SECONDS)
            supervisor.poll()
            learner.poll(restart=not interrupts.received)
            monitor.evaluator.poll()
            has_remote_workers = monitor.metrics.get("workers", 0) > len(supervisor.slots)
            if setup.config.sync or not has_remote_workers:
                supervisor.raise_if_all_failing()
    finally:
        with contextlib.ExitStack() as stack:
            for child in (learner.child, *supervisor.children):
                stack.callback(child.close)
            if not interrupts.forced:
                # Both at once: saving must not wait for a slow `close()`, nor closing for a long update.
                for worker in supervisor.children:
                    worker.stop()
                try:
                    learner.stop()
                finally:
                    if not interrupts.forced:  # a second Ctrl-C may have come during the save
                        stop_all(supervisor.children)


def run_serially(
    setup: EnvSetup,
    spec: LearnerSpec,
    seed_offset: int,
    monitor: Monitor,
    interrupts: Interrupts,
    info: EnvInfo | None,
) -> None:
    """No timeouts or restarts, so a breakpoint can stand anywhere and an env's exception comes through."""
    assert info, "a serial run has its env here"
    spec, worker_spec = _connect_specs(setup, spec, info, "inproc://learner", seed_offset)
    supervisor = Supervisor()
    supervisor.assign(worker_spec)
    monitor.local_health = supervisor.health
    with contextlib.ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        loop = stack.enter_context(open_learner(spec, context, monitor.handle, lambda: False))
        assert loop, "it has local actors, so it waits for no one"
        actors = [
            (stack.enter_context(open_worker(worker_spec, slot.index, 0, slot.vitals, context)), slot.vitals)
            for slot in supervisor.slots
        ]
        try:
            while not monitor.outcome:
                for actor, vitals in actors:
                    actor.step(wait=False)
                    vitals.enter(Phase.WAITING)
                    stop = monitor.wants_stop or interrupts.received
                    outcome = "stopped" if stop else loop.tick(0)
                    if outcome:
                        loop.finish(outcome, worker_spec.journals)
                        break
                monitor.evaluator.poll()
                supervisor.raise_if_all_failing()
        except Exception:
            loop.save_before_failing()
            raise


def _connect_specs(
    setup: EnvSetup, spec: LearnerSpec, info: EnvInfo, endpoint: str, seed_offset: int
) -> tuple[LearnerSpec, WorkerSpec]:
    config, published = setup.config, PublishedWeights(info.size)
    for note in info.notes:
        log.info("Note: %s", note)
    shared = None
    if find_algorithm(config.algo).actors_learn:
        shared = SharedModel(config, info.size, config.workers or 0)
    journals = journal_folder(setup.scratch)
    spec = dataclasses.replace(spec, local=LocalActors(info.spaces, endpoint, published, shared, journals))
    return spec, WorkerSpec(setup, info.spaces, endpoint, published, journals, seed_offset, shared)
