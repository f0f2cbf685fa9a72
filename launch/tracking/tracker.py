"""Runs a tracker's client in a process of its own, so that the run goes on if that crashes or hangs."""

import hashlib
import importlib.util
import json
import logging
import time
from pathlib import Path

from a3c.config.settings import Config, plain_settings
from a3c.errors import missing_extra
from a3c.launch.processes import process
from a3c.launch.processes.process import POLL_SECONDS, ChildProcess
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.tracking.clients import TrackedRun, follow
from a3c.learner.metrics import MetricsLine

log = logging.getLogger(__name__)


def check_installed(config: Config) -> None:
    if config.track and not importlib.util.find_spec(config.track):
        raise missing_extra(f"--track {config.track}", config.track)


class Tracker:
    """Hands lines to the client through a file, which unlike a pipe never makes its writer wait."""

    def __init__(self, config: Config, directory: RunDirectory, scratch: Path) -> None:
        self._config, self._lines = config, scratch / "tracked.jsonl"
        # From the run's first start, so that a resume adds to the same tracked run.
        first = {name: value for name, value in directory.starts()[0].items() if name != "device"}
        identity = hashlib.sha256(json.dumps([first, config.seed]).encode()).hexdigest()[:16]
        path = directory.path.absolute()
        name = f"{path.parent.name}/{path.name}" if path.name.startswith("seed-") else path.name
        self._lines.touch()
        run = TrackedRun(identity, name, path, plain_settings(config))
        self._child = ChildProcess(follow, config.track, run, self._lines)
        self._child.release()

    def add(self, line: MetricsLine) -> None:
        self._write(line)
        self._poll(0)

    def close(self, state: str) -> None:
        """Gives the client --close-timeout to send what is left. `state` is that of status.json."""
        self._write(state)
        deadline = time.monotonic() + self._config.close_timeout
        try:
            while self._child.exit_code is None and time.monotonic() < deadline:
                self._poll(POLL_SECONDS)
            if self._child.exit_code is None:
                self._warn(f"did not finish within --close-timeout {self._config.close_timeout:g} s")
        finally:
            self._child.close()

    def _write(self, entry: MetricsLine | str) -> None:
        if self._child.exit_code is not None:
            return
        try:
            with self._lines.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
        except OSError as error:
            self._warn(f"missed a line: {error}")

    def _poll(self, seconds: float) -> None:
        for child, entries in process.poll([self._child], seconds):
            for entry in entries:
                log.log(entry.level, "%s", entry.text)
            if child.exit_code is not None and not child.returned:
                cause = child.cause_of_death()
                log.debug("%s", cause)
                self._warn(cause.text)

    def _warn(self, what: str) -> None:
        log.warning("--track %s %s; the run's own metrics.jsonl is whole", self._config.track, what)
