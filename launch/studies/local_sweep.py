"""Runs a sweep on this machine, each run as an `a3c train` of its own."""

import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence

from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.runs.figures import figure
from a3c.launch.studies.sweep import SweepRun
from a3c.workers import linux

POLL_SECONDS = 0.05
BAD_INPUT = 2
SHOWN_LINES = 12


class Training:
    """The process of one run. If the sweep is killed, it saves and ends."""

    def __init__(self, run: SweepRun) -> None:
        self.run = run
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "a3c", *run.words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # its log has all of that
            stderr=self._errors,
            process_group=0,  # or a Ctrl-C would reach it twice, which means to end without saving
            preexec_fn=lambda: linux.die_with_parent(signal.SIGTERM),
        )

    def last_errors(self) -> str:
        with self._errors:
            self._errors.seek(0)
            return "".join(deque(self._errors, SHOWN_LINES)).rstrip()


def run_locally(runs: Sequence[SweepRun], at_once: int) -> None:
    """A run that fails does not hold up the others, unless all are likely to fail alike."""
    waiting, running, unfinished = deque(runs), list[Training](), list[str]()
    with Interrupts() as interrupts:
        try:
            while waiting or running:
                interrupts.check()
                if waiting and len(running) < at_once:
                    running += _start_next(waiting)
                time.sleep(POLL_SECONDS)
                for ended in [each for each in running if each.process.poll() is not None]:
                    running.remove(ended)
                    if not _report(ended, is_first=len(waiting) + len(running) + 1 == len(runs)):
                        unfinished.append(ended.run.name)
        finally:
            for each in running:
                each.process.terminate()
            for each in running:
                each.process.wait()
    if unfinished:
        raise RunFailed(
            f"these runs did not finish, and the same command goes on with them: {', '.join(unfinished)}"
        )


def _start_next(waiting: deque[SweepRun]) -> list[Training]:
    """One that is live is left alone for now. It may be that of a killed sweep, and still saving."""
    run = waiting.popleft()
    if run.directory.is_live:
        waiting.append(run)
        return []
    print(f"{run.name}: {'going on' if run.directory.holds_a_run else 'starting'}", flush=True)
    return [Training(run)]


def _report(ended: Training, *, is_first: bool) -> bool:
    """Returns whether it finished."""
    run, status, errors = ended.run, ended.process.returncode, ended.last_errors()
    if status == BAD_INPUT and is_first and not run.directory.holds_a_run:
        raise UsageError(f"{run.name}: {errors.removeprefix('a3c: ')}")
    if status or not run.directory.has_finished:
        print(
            f"{run.name}: {'failed' if status else 'was stopped'}\n{errors}".rstrip(),
            file=sys.stderr,
            flush=True,
        )
        return False
    metrics = run.directory.read_status()["metrics"]
    score, steps = figure(metrics.get("return_mean")), metrics.get("steps", 0)
    print(f"{run.name}: finished at step {steps:,}, with a mean return of {score}", flush=True)
    return True
