"""Keeps the learner's process running."""

import dataclasses
import logging
import signal
from typing import Any

from a3c.clock import AwakeClock
from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.entry_points import learn
from a3c.launch.processes.process import ChildProcess, LogEntry, until_ended
from a3c.launch.training.monitor import Monitor
from a3c.learner.events import Alive
from a3c.learner.output.heartbeat import long_silence
from a3c.learner.startup import LearnerSpec

log = logging.getLogger(__name__)
MAX_DEATHS_PER_CHECKPOINT = 5


class WatchedLearner(ChildProcess):
    """A learner that is killed if it is silent for `leeway` times as long as it last said it might be."""

    def __init__(self, spec: LearnerSpec, leeway: int) -> None:
        super().__init__(learn, spec)
        self.hung = False
        self._clock, self._leeway = AwakeClock(), leeway
        self._limit, self._heard_at = leeway * long_silence(spec.config), self._clock.now()

    def receive(self) -> list[Any]:
        events = super().receive()
        for event in events:
            if isinstance(event, Alive):
                self._limit, self._heard_at = self._leeway * event.next_within, self._clock.now()
        return events

    def check_timeouts(self) -> None:
        if self.exit_code is None and self._clock.now() - self._heard_at > self._limit:
            self.hung = True
            self.signal(signal.SIGKILL)

    def cause_of_death(self) -> LogEntry:
        if self.hung:
            return LogEntry(logging.ERROR, f"hung for {self._limit:g} s and was killed")
        return super().cause_of_death()


class LearnerProcess:
    """Restarts a learner that dies or hangs. The new one takes the last checkpoint; the workers carry on."""

    def __init__(self, spec: LearnerSpec, monitor: Monitor) -> None:
        self._spec, self._monitor = spec, monitor
        self._deaths, self._newest_at_death = 0, ""
        self._leeway = 1
        self._start()

    def poll(self, *, restart: bool) -> None:
        self._handle_events(self.child.receive(), restart=restart)
        self.child.check_timeouts()

    def stop(self) -> None:
        """Returns once it has saved."""
        self.child.signal(signal.SIGTERM)
        self.child.signal(signal.SIGCONT)  # a suspended process would never act on the first
        for _, events in until_ended([self.child]):
            self._handle_events(events, restart=False)

    def _handle_events(self, events: list[Any], *, restart: bool) -> None:
        for event in events:
            if isinstance(event, LogEntry):
                log.log(event.level, "%s", event.text, extra={"details": event.details})
            else:
                self._monitor.handle(event)
        finished = self.child.returned or self._monitor.outcome not in (None, "stopped")
        if self.child.exit_code is None or finished:
            return
        cause = self.child.cause_of_death()
        if cause.kind in (UsageError, RunFailed):
            raise cause.kind(cause.text)
        newest = str(self._spec.archive.newest_first()[:1])
        if newest != self._newest_at_death:  # it has saved since the last death, so it is getting somewhere
            self._deaths, self._newest_at_death = 0, newest
        self._deaths += 1
        alone = self._spec.ranks == 1  # several ranks restart together, by whatever started them
        if not (restart and alone and self._monitor.started) or self._deaths >= MAX_DEATHS_PER_CHECKPOINT:
            raise RunFailed(f"the learner {cause}")
        log.warning(
            "the learner %s; restarting it from the last checkpoint",
            cause.text,
            extra={"details": cause.details},
        )
        if self.child.hung:  # it may only have been slow, as in a long update that holds the GIL
            self._leeway *= 2
        self._start()

    def _start(self) -> None:
        self.child = WatchedLearner(dataclasses.replace(self._spec, port=self._monitor.port), self._leeway)
        self._monitor.learner_pid = self.child.pid
        self.child.release()
