"""Keeps a host's workers running: replaces the dead and the hung, and gives up only when all is hopeless."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.entry_points import work
from a3c.launch.processes.env_process import EnvProcess, new_vitals
from a3c.launch.processes.process import ChildProcess, LogEntry, wait_for
from a3c.transport.protocol import MAX_ERROR_LENGTH, Health
from a3c.workers.vitals import Phase, Vitals
from a3c.workers.worker import WorkerSpec

log = logging.getLogger(__name__)
MAX_CRASHES_BEFORE_A_ROLLOUT = 8


@dataclass
class WorkerSlot:
    """A worker's place, which outlasts the processes that fill it."""

    index: int
    vitals: Vitals = field(default_factory=new_vitals)
    child: EnvProcess | None = None
    restarts: int = 0
    restart_at: float = 0.0
    last_error: LogEntry | None = None
    crashes: int = 0  # not counting kills from outside

    def keeps_failing(self, patience: float) -> bool:
        """An env may make good steps, and still never last for a whole rollout."""
        never_lasts = not self.vitals.rollouts and self.crashes >= MAX_CRASHES_BEFORE_A_ROLLOUT
        return never_lasts or self.vitals.keeps_failing(patience)

    def note(self, note: LogEntry) -> None:
        if note.level >= logging.ERROR:
            self.last_error = note
        log.log(
            min(note.level, logging.WARNING),
            "worker %d: %s",
            self.index,
            note.text,
            extra={"details": note.details},
        )

    def health(self) -> Health:
        vitals = self.vitals
        return Health(
            pid=self.child.pid if self.child and self.child.exit_code is None else 0,
            steps=vitals.steps,
            unsent_steps=max(0, vitals.steps - vitals.sent_steps),
            restarts=self.restarts,
            lost_episodes=vitals.lost_episodes,
            seconds=vitals.time_spent(),
            last_error=self.last_error.text.encode(errors="replace").decode()[:MAX_ERROR_LENGTH]
            if self.last_error
            else "",
        )


class Supervisor:
    def __init__(self) -> None:
        self.slots: list[WorkerSlot] = []

    @property
    def children(self) -> list[EnvProcess]:
        return [slot.child for slot in self.slots if slot.child]

    def assign(self, worker_spec: WorkerSpec) -> None:
        self._spec, self._config = worker_spec, worker_spec.setup.config
        self.slots = [WorkerSlot(index) for index in range(self._config.workers or 0)]

    def start(self, worker_spec: WorkerSpec) -> None:
        self.assign(worker_spec)
        for slot in self.slots:
            slot.child = self._spawn(slot)
        for child in self.children:  # only now, or the first workers would starve the start of the last
            child.release()

    def poll(self, seconds: float = 0.0, also: Iterable[ChildProcess] = ()) -> None:
        """Waits up to `seconds` for news of the workers, or of the other children named."""
        with_news = set(wait_for([*self.children, *also], seconds))
        for slot in self.slots:
            if not (child := slot.child):
                continue
            if child in with_news:
                self._read_events(slot, child)
            if child.exit_code is None:
                child.watch()
            elif time.monotonic() >= slot.restart_at and child.kill():  # its simulators must be gone first
                slot.restarts += 1
                slot.child = self._spawn(slot)
                slot.child.release()

    def raise_if_all_failing(self) -> None:
        """A synchronous run needs every worker; any other goes on while one works."""
        keeps_failing = [slot for slot in self.slots if slot.keeps_failing(self._config.patience)]
        if keeps_failing and (self._config.sync or len(keeps_failing) == len(self.slots)):
            slot = keeps_failing[0]
            if slot.child:  # its vitals may have run ahead of the note that gives the cause
                self._read_events(slot, slot.child)
            raise RunFailed(
                f"the env keeps failing; worker {slot.index}: {slot.last_error or 'no good step'}"
            )

    def health(self) -> list[Health]:
        return [slot.health() for slot in self.slots]

    def _spawn(self, slot: WorkerSlot) -> EnvProcess:
        return EnvProcess(self._spec.setup, slot.vitals, work, self._spec, slot.index, slot.restarts)

    def _read_events(self, slot: WorkerSlot, child: EnvProcess) -> None:
        for note in child.receive():
            slot.note(note)
        if child.failure and child.failure.kind is UsageError and not slot.vitals.steps:
            raise UsageError(child.failure.text)  # no restart can mend that
        if child.exit_code is not None:
            slot.note(child.cause_of_death())
            slot.vitals.lost_episodes += slot.vitals.open_episodes
            slot.crashes += not child.killed_from_outside
            slot.vitals.record_failure()
            slot.vitals.enter(Phase.WAITING)
            slot.restart_at = time.monotonic() + slot.vitals.back_off


def stop_all(children: list[EnvProcess]) -> None:
    """Let each close its envs, within its limit. If this is interrupted, they are killed."""
    try:
        for child in children:
            child.stop()
            child.release()
        while running := [child for child in children if child.exit_code is None]:
            for child in wait_for(running, 0.05):
                for note in child.receive():
                    if isinstance(note, LogEntry) and note.level == logging.WARNING:
                        log.warning("%s", note.text)
            for child in running:
                child.watch()
    finally:
        for child in children:
            child.close()
