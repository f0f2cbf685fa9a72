"""Wires a learner to the workers on its own machine: each in a process, or all in this one."""

import contextlib
import dataclasses
import logging
import signal

import zmq

from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.entry_points import learn
from a3c.launch.processes.env_process import new_vitals
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.processes.process import Child, Note, wait_for
from a3c.launch.processes.scratch import actor_endpoint
from a3c.launch.processes.supervisor import Supervisor, stop_all
from a3c.launch.training.monitor import Monitor
from a3c.launch.training.probe import Survey, probe, survey
from a3c.learner.startup import Brief, LocalActors, open_learner
from a3c.transport.shared_memory import LiveModel, Published
from a3c.workers.envs.instance import Site
from a3c.workers.vitals import Phase
from a3c.workers.worker import Assignment, open_worker

log = logging.getLogger(__name__)
MAX_DEATHS_PER_CHECKPOINT = 5


def run_in_processes(site: Site, brief: Brief, stream: int, monitor: Monitor, interrupts: Interrupts) -> None:
    supervisor = Supervisor()
    if site.config.workers:
        found = probe(site, interrupts.check)
        brief, assignment = _wire(site, brief, found, actor_endpoint(site.scratch), stream)
    learner = LearnerProcess(brief, monitor)
    try:
        if site.config.workers:
            supervisor.start(assignment)
        monitor.local_health = supervisor.health
        while not (monitor.outcome or monitor.wants_stop or interrupts.received):
            supervisor.poll(0.05, also=[learner.child])
            learner.poll(restart=not interrupts.received)
            monitor.keeper.poll()
            has_remote_workers = monitor.metrics.get("workers", 0) > len(supervisor.posts)
            if site.config.sync or not has_remote_workers:
                supervisor.check_hope()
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
                    stop_all([] if interrupts.forced else supervisor.children)


def run_serially(site: Site, brief: Brief, stream: int, monitor: Monitor, interrupts: Interrupts) -> None:
    """No timeouts or restarts, so a breakpoint can stand anywhere and an env's exception comes through."""
    brief, assignment = _wire(site, brief, survey(site, new_vitals()), "inproc://learner", stream)
    supervisor = Supervisor()
    supervisor.assign(assignment)
    monitor.local_health = supervisor.health
    with contextlib.ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        learner = stack.enter_context(open_learner(brief, context, monitor.handle, lambda: False))
        assert learner, "it has local actors, so it waits for no one"
        posts = supervisor.posts
        workers = [stack.enter_context(open_worker(assignment, p.index, 0, p.vitals, context)) for p in posts]
        try:
            while not monitor.outcome:
                for post, worker in zip(posts, workers, strict=True):
                    worker.step(wait=False)
                    post.vitals.enter(Phase.WAITING)
                    stop = monitor.wants_stop or interrupts.received
                    if outcome := "stopped" if stop else learner.tick(0):
                        learner.finish(outcome)
                        break
                monitor.keeper.poll()
                supervisor.check_hope()
        except Exception:
            learner.rescue()
            raise


class LearnerProcess:
    """Restarts a learner that dies. The new one takes the last checkpoint, and the workers carry on."""

    def __init__(self, brief: Brief, monitor: Monitor) -> None:
        self._brief, self._monitor = brief, monitor
        self._deaths, self._newest_at_death = 0, ""
        self._start()

    def poll(self, *, restart: bool) -> None:
        for event in self.child.receive():
            if isinstance(event, Note):
                log.log(event.level, "%s", event.text, extra={"details": event.details})
            else:
                self._monitor.handle(event)
        finished = self.child.returned or self._monitor.outcome not in (None, "stopped")
        if self.child.exit_code is None or finished:
            return
        cause = self.child.cause_of_death()
        if cause.kind in (UsageError, RunFailed):
            raise cause.kind(cause.text)
        newest = str(self._brief.archive.newest_first()[:1])
        self._deaths, self._newest_at_death = 1 + self._deaths * (newest == self._newest_at_death), newest
        alone = self._brief.ranks == 1  # several ranks restart together, by whatever started them
        if not (restart and alone and self._monitor.started) or self._deaths >= MAX_DEATHS_PER_CHECKPOINT:
            raise RunFailed(f"the learner {cause}")
        log.warning(
            "the learner %s; restarting it from the last checkpoint",
            cause.text,
            extra={"details": cause.details},
        )
        self._start()

    def stop(self) -> None:
        self.child.signal(signal.SIGTERM)
        while self.child.exit_code is None:
            wait_for([self.child], 0.05)
            self.poll(restart=False)

    def _start(self) -> None:
        self.child = Child(learn, dataclasses.replace(self._brief, port=self._monitor.port))
        self._monitor.learner_pid = self.child.pid
        self.child.release()


def _wire(site: Site, brief: Brief, found: Survey, endpoint: str, stream: int) -> tuple[Brief, Assignment]:
    config, published = site.config, Published(found.size)
    shared = LiveModel(config, found.size, config.workers or 0) if config.algo == "a3c" else None
    brief = dataclasses.replace(brief, local=LocalActors(found.spaces, endpoint, published, shared))
    return brief, Assignment(site, found.spaces, endpoint, published, stream, shared)
