"""A child that runs envs, and so may hang or crash: it is timed, and leaves its stack behind."""

import contextlib
import faulthandler
import logging
import multiprocessing
import secrets
import shutil
import signal
import uuid
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from a3c.clock import AwakeClock
from a3c.config.common import TimeoutSettings
from a3c.launch.processes.env_output import send_output_to_launcher
from a3c.launch.processes.fork_server import STOP_SIGNALS
from a3c.launch.processes.forks import allow_plain_forks
from a3c.launch.processes.process import ChildProcess, LauncherPipe, LogEntry, until_ended
from a3c.workers import linux
from a3c.workers.envs.instance import scratch_prefix
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase, Stop, Vitals

log = logging.getLogger(__name__)
DUMP_SECONDS = 0.3


def new_vitals() -> Vitals:
    vitals: Vitals = multiprocessing.RawValue(Vitals)
    return vitals


class EnvProcess(ChildProcess):
    """Runs `target(pipe, vitals, *args)`, and is killed if its vitals show one call taking too long."""

    def __init__(self, setup: EnvSetup, vitals: Vitals, target: Callable[..., None], *args: Any) -> None:
        self.vitals = vitals
        self.timeouts: TimeoutSettings = setup.config
        self._stack = setup.scratch / f"{uuid.uuid4().hex}.stack"
        self._clock = AwakeClock()
        self._last_progress, self._progress_at = (0.0, 0), self._clock.now()
        self._hang: str | None = None
        self._kill_at, self._stopped = float("inf"), False
        vitals.stopping, vitals.is_rebuilding, vitals.open_episodes = False, False, 0
        vitals.enter(Phase.STARTING)
        self._scratch = setup.scratch
        self._mark, self._is_gone = secrets.choice(linux.MARKS), False
        super().__init__(_run_env_process, vitals, self._stack, self._mark, target, args)

    def stop(self) -> None:
        """Ask it to close its envs and end."""
        self.signal(signal.SIGTERM)
        if not self._stopped:
            self._stopped, self._progress_at = True, self._clock.now()

    def check_timeouts(self) -> None:
        """A hang is one env call that outlasts its limit. However slow, calls that return are left alone."""
        now, vitals = self._clock.now(), self.vitals
        if (progress := (vitals.since, vitals.ticks)) != self._last_progress:
            self._last_progress, self._progress_at = progress, now
        limit, flag = self._limit(Phase.CLOSING if self._stopped else Phase(vitals.phase))
        if now >= self._kill_at:
            self.signal(signal.SIGKILL)
        elif now - self._progress_at > limit and not self._hang:
            self._hang, self._kill_at = f"hung for {limit:g} s ({flag}) and was killed", now + DUMP_SECONDS
            self.signal(signal.SIGUSR1)  # it writes its stack, which shows the user where the env hung

    def kill(self) -> bool:
        """Also ends the daemons that its envs started, and then removes their scratch folders."""
        if self._is_gone:
            return True
        group_is_gone = super().kill()
        linux.kill_all(daemons := linux.marked(self._mark, linux.MARKS.step))
        if daemons or not group_is_gone:
            return False
        for folder in self._scratch.glob(f"{scratch_prefix(self.pid)}*"):
            shutil.rmtree(folder, ignore_errors=True)
        self._is_gone = self.exit_code is not None  # before that, it may not have led a group yet
        return True

    @property
    def has_hung(self) -> bool:
        return self._hang is not None

    @property
    def ended_by_itself(self) -> bool:
        """Whether it crashed or hung, and was not stopped or killed from outside."""
        return bool(self._hang or self.failure) or not (self.returned or self.exit_code == -signal.SIGKILL)

    def cause_of_death(self) -> LogEntry:
        cause, stack = super().cause_of_death(), ""
        with contextlib.suppress(OSError):
            stack = self._stack.read_text(errors="replace")
            self._stack.unlink()
        return cause if self.failure else LogEntry(logging.ERROR, self._hang or cause.text, stack)

    def _limit(self, phase: Phase) -> tuple[float, str]:
        """The seconds that one call may take, and the flag that sets them."""
        match phase:
            case Phase.SIMULATOR:
                return self.timeouts.env_timeout, "--env-timeout"
            case Phase.STARTING:
                return self.timeouts.start_timeout, "--start-timeout"
            case Phase.CLOSING:
                return self.timeouts.close_timeout, "--close-timeout"
        return float("inf"), ""


def stop_all(children: Collection[EnvProcess]) -> None:
    """Let each close its envs, within its limit. If this is interrupted, they are killed."""
    try:
        for child in children:
            child.stop()
            child.release()  # one that was never released would wait for that, not for the stop
        for _, events in until_ended(children):
            for event in events:
                if isinstance(event, LogEntry) and event.level == logging.WARNING:
                    log.warning("%s", event.text)
    finally:
        for child in children:
            child.close()


def _run_env_process(
    pipe: LauncherPipe, vitals: Vitals, stack: Path, mark: int, target: Callable[..., None], args: Any
) -> None:
    def stop(*_: object) -> None:
        first, vitals.stopping = not vitals.stopping, True
        if first and vitals.phase != Phase.CLOSING:
            raise Stop

    linux.set_mark(mark)
    send_output_to_launcher(stack.parent)
    allow_plain_forks()
    with stack.open("w") as file, contextlib.suppress(Stop):
        faulthandler.enable(file)
        faulthandler.register(signal.SIGUSR1, file)
        for number in STOP_SIGNALS:
            signal.signal(number, stop)
        try:
            if not pipe.stopping:
                target(pipe, vitals, *args)
        finally:
            vitals.stopping = True
