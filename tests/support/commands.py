"""Runs the real command, and waits on conditions."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

A3C = str(Path(sys.executable).with_name("a3c"))
PATIENCE = 180


def wait_until(condition, seconds=PATIENCE, every=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting at line {condition.__code__.co_firstlineno}"
        time.sleep(every)
    return result


def run(*words, expect=0, program=(A3C,), **options):
    command = [*program, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE * 2, **options)
    assert result.returncode == expect, f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    return result


class Command:
    """A command in the background. A mark in its environment finds its processes, even orphaned ones."""

    def __init__(self, words, log, env=None, program=(A3C,)):
        self.words, self._log, self._mark = [*program, *map(str, words)], log, uuid.uuid4().hex
        with log.open("w") as file:
            environment = os.environ | (env or {}) | {"A3C_TEST_MARK": self._mark}
            self.process = subprocess.Popen(
                self.words, stdout=file, stderr=file, env=environment, start_new_session=True
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text, times=1):
        wait_until(lambda: self.process.poll() is not None or self.output.count(text) >= times)
        assert self.output.count(text) >= times

    def wait(self, seconds=PATIENCE):
        return self.process.wait(seconds)

    def processes(self):
        """Those that it started, whether or not they still descend from it."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                ours = process.environ().get("A3C_TEST_MARK") == self._mark
                found += [process] * (ours and process.status() != psutil.STATUS_ZOMBIE)
        return found

    def leaves_nothing(self):
        wait_until(lambda: not self.processes(), 30)

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()


def metrics(run_dir="run"):
    path = Path(run_dir, "metrics.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def status(run_dir="run"):
    path = Path(run_dir, "status.json")
    return json.loads(path.read_text()) if path.exists() else {"hosts": [], "metrics": {}}


def steps(run_dir="run"):
    return status(run_dir)["metrics"].get("steps", 0)


def workers(run_dir="run"):
    return [worker for host in status(run_dir)["hosts"] for worker in host["workers"]]


def goes_on(run_dir="run"):
    before = wait_until(lambda: status(run_dir)["metrics"].get("updates"))
    # A resume writes a status without metrics until its first report.
    wait_until(lambda: status(run_dir)["metrics"].get("updates", 0) > before + 3)


def address(run_dir="run"):
    return wait_until(
        lambda: Path(run_dir, "address").exists() and Path(run_dir, "address").read_text().strip()
    )


def checkpoints(run_dir="run"):
    return sorted(Path(run_dir, "checkpoints").glob("step-*.safetensors"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
