"""Replaces worker processes that crash or hang. For an env that only raises, see workers/envs/recovery.py."""

import dataclasses
import logging
import time
from dataclasses import dataclass, field

from a3c.config.settings import Config
from a3c.errors import RunFailed, UsageError
from a3c.journal.file import journals_of
from a3c.launch.processes import process
from a3c.launch.processes.entry_points import work
from a3c.launch.processes.env_process import EnvProcess, new_vitals
from a3c.launch.processes.process import LogEntry
from a3c.transport.protocol import MAX_ERROR_LENGTH, Health
from a3c.workers import linux
from a3c.workers.vitals import Phase, Vitals
from a3c.workers.worker import WorkerSpec

log = logging.getLogger(__name__)
# A mistake in an env ends the run if it shows within as many steps as `a3c check` takes. After that it is
# rare, and counts as a failure, so that it cannot end hours of training.
STRICT_STEPS = 1000
MEMORY_SECONDS = 2.0  # between two looks at a worker's memory


@dataclass
class WorkerSlot:
    """One of a host's workers, with its history across the processes that have run it."""

    index: int
    vitals: Vitals = field(default_factory=new_vitals)
    child: EnvProcess | None = None
    restarts: int = 0
    restart_at: float = 0.0
    last_error: LogEntry | None = None
    memory: int = 0
    memory_due: float = 0.0

    def record(self, entry: LogEntry) -> None:
        if entry.level >= logging.ERROR:
            self.last_error = entry
        level = min(entry.level, logging.WARNING)  # the run goes on, so to the user it is no error
        log.log(level, "worker %d: %s", self.index, entry.text, extra={"details": entry.details})

    def health(self) -> Health:
        vitals = self.vitals
        last_error = self.last_error.text if self.last_error else ""
        pid = self.child.pid if self.child and self.child.exit_code is None else 0
        if time.monotonic() >= self.memory_due:
            self.memory, self.memory_due = linux.memory_of_tree(pid), time.monotonic() + MEMORY_SECONDS
        return Health(
            pid=pid,
            steps=vitals.steps,
            unsent_steps=max(0, vitals.steps - vitals.sent_steps),
            restarts=self.restarts,
            lost_episodes=vitals.lost_episodes,
            seconds=vitals.time_spent(),
            last_error=last_error.encode(errors="replace").decode()[:MAX_ERROR_LENGTH],
            memory=self.memory,
            starting=vitals.phase == Phase.STARTING or (self.child is not None and not pid),
        )


class Supervisor:
    """Keeps a host's workers running. It restarts each after a pause that grows while it keeps failing."""

    def __init__(self, *, env_has_worked: bool = False) -> None:
        self.slots: list[WorkerSlot] = []
        self.env_has_worked = env_has_worked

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
        for child in self.children:  # only now, or the first would take the cores that start the last
            child.release()

    def set_timeouts(self, config: Config) -> None:
        """For the workers that are running, too. The config must not differ in anything else."""
        if not self.slots:
            return
        self._config = config
        self._spec = dataclasses.replace(
            self._spec, setup=dataclasses.replace(self._spec.setup, config=config)
        )
        for child in self.children:
            child.timeouts = config

    def poll(self, seconds: float = 0.0) -> None:
        """Waits up to `seconds` for news of the workers, and replaces those that have ended."""
        news = dict(process.poll(self.children, seconds))
        for slot in self.slots:
            if not (child := slot.child):
                continue
            if child in news:
                self._handle_events(slot, child, news[child])
            # The old simulators must be gone first, or they might still hold a licence or a port.
            if child.exit_code is not None and time.monotonic() >= slot.restart_at and child.kill():
                slot.restarts += 1
                slot.child = self._spawn(slot)
                slot.child.release()

    def raise_if_all_failing(self) -> None:
        """A synchronous run needs every worker; any other goes on while one works.

        An env that never worked gets a few tries. One that did may only be waiting for a licence server.
        """
        if not self.slots:
            return
        self.env_has_worked = self.env_has_worked or any(slot.vitals.has_worked for slot in self.slots)
        patience = self._config.patience if self.env_has_worked else 0.0
        failing = [slot for slot in self.slots if slot.vitals.keeps_failing(patience)]
        if failing and (self._config.sync or len(failing) == len(self.slots)):
            slot = failing[0]
            if slot.child and slot.child.exit_code is None:  # the cause may still be in its pipe
                self._handle_events(slot, slot.child, slot.child.receive())
            waited = f" after --patience {patience:g} s" if patience else ""
            cause = slot.last_error or "no good step"
            raise RunFailed(f"the env keeps failing{waited}; worker {slot.index}: {cause}")

    def health(self) -> list[Health]:
        return [slot.health() for slot in self.slots]

    def _spawn(self, slot: WorkerSlot) -> EnvProcess:
        return EnvProcess(self._spec.setup, slot.vitals, work, self._spec, slot.index, slot.restarts)

    def _handle_events(self, slot: WorkerSlot, child: EnvProcess, entries: list[LogEntry]) -> None:
        for entry in entries:
            slot.record(entry)
        if child.failure and child.failure.kind is UsageError and slot.vitals.steps < STRICT_STEPS:
            raise UsageError(child.failure.text)
        if child.exit_code is not None:
            self._note_end(slot, child)

    def _note_end(self, slot: WorkerSlot, child: EnvProcess) -> None:
        for journal in journals_of(self._spec.journals, slot.index, self._spec.spaces):
            journal.interrupt(env_failed=child.ended_by_itself)
        slot.vitals.enter(Phase.WAITING)
        cause = child.cause_of_death()
        if slot.vitals.is_rebuilding and child.returned:
            return
        slot.record(cause)
        slot.vitals.lost_episodes += slot.vitals.open_episodes
        slot.vitals.record_failure()
        slot.restart_at = time.monotonic() + slot.vitals.back_off
