"""The files of a run. See docs/reference.md for their formats."""

import contextlib
import datetime
import fcntl
import importlib.metadata
import json
import platform
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import a3c
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.launch.runs import config_file
from a3c.storage.archive import REPLAY_FILE, CheckpointArchive
from a3c.storage.checkpoint import Checkpoint
from a3c.storage.files import write_atomically
from a3c.transport.tokens import KEY_BYTES, Token

FORMAT = 1
PACKAGES = ("numpy", "gymnasium", "torch", "pyzmq", "msgspec", "safetensors", "ale-py", "mujoco")


class RunDirectory:
    """Knows where each of a run's files is, and locks the folder for the one run that is live in it."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.archive = CheckpointArchive(self.path)
        self.config = self.path / "config.toml"
        self.history = self.path / "run.json"
        self.metrics = self.path / "metrics.jsonl"
        self.status = self.path / "status.json"
        self.log = self.path / "log.txt"
        self.replay = self.path / REPLAY_FILE
        self.address = self.path / "address"
        self.token = self.path / "token"
        self._key = self.path / "learner.key"
        self._lock = self.path / "lock"

    @staticmethod
    def default_path(config: Config) -> Path:
        """Under runs/, named after the env, the algorithm and the time."""
        names = (re.sub(r"[^\w.-]+", "-", name.rpartition(":")[2]) for name in (config.env, config.algo))
        return Path("runs", "-".join([*names, time.strftime("%Y%m%d-%H%M%S"), secrets.token_hex(2)]))

    @property
    def holds_a_run(self) -> bool:
        return self.config.exists() or self.metrics.exists() or bool(self.archive.newest_first())

    @property
    def is_live(self) -> bool:
        try:
            with self._lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """The kernel or the file server drops the lock when its holder dies, so any node can take over."""
        try:
            self.archive.folder.mkdir(parents=True, exist_ok=True)
            file = self._lock.open("a")
        except OSError as error:
            raise UsageError(f"cannot use {self.path} as a run directory: {error.strerror}") from error
        with file:
            for tries_left in reversed(range(10)):  # `is_live` holds it for an instant
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if not tries_left:
                        raise UsageError(f"{self.path} is in use by a live run") from None
                    time.sleep(0.02)
            try:
                yield
            finally:
                if not self.holds_a_run:  # it never started, so leave nothing behind
                    self._lock.unlink(missing_ok=True)
                    self.replay.unlink(missing_ok=True)
                    with contextlib.suppress(OSError):
                        self.archive.folder.rmdir()
                        self.path.rmdir()

    def read_settings(self) -> dict[str, Any]:
        if not self.config.is_file() or not self.history.is_file():
            raise UsageError(f"{self.path} is not a run directory: it needs a config.toml and a run.json")
        self.starts()
        return config_file.read(self.config)

    def starts(self) -> list[dict[str, Any]]:
        if not self.history.exists():
            return []
        try:
            history = json.loads(self.history.read_bytes())
        except ValueError as error:
            raise UsageError(f"{self.history} is damaged: {error}") from error
        if history.get("format") != FORMAT:
            raise UsageError(
                f"{self.path} has run format {history.get('format')}, but this a3c reads {FORMAT}"
            )
        return list(history["starts"])

    def record_start(self, config: Config, steps: int) -> None:
        start = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "host": platform.node(),
            "steps": steps,
            "command": sys.argv,
            "git_commit": _git_commit(),
            "versions": {"a3c": a3c.__version__, "python": platform.python_version(), **_versions()},
        }
        history = {"format": FORMAT, "starts": [*self.starts(), start]}
        write_atomically(self.history, json.dumps(history, indent=1).encode())
        write_atomically(self.config, config_file.render(config).encode())

    def secret(self) -> bytes:
        """The learner's key. It stays the same across resumes, so the token does too."""
        return self._key.read_bytes() if self._key.exists() else secrets.token_bytes(KEY_BYTES)

    def record_address(self, address: str, secret: bytes) -> None:
        write_atomically(self._key, secret, mode=0o600)
        write_atomically(self.token, f"{Token.of(secret).text()}\n".encode(), mode=0o600)
        write_atomically(self.address, f"{address}\n".encode(), mode=0o600)

    def last_port(self) -> int:
        return int(self.address.read_text().rpartition(":")[2]) if self.address.exists() else 0

    def read_metrics(self) -> list[dict[str, Any]]:
        if not self.metrics.exists():
            return []
        lines = []
        for line in self.metrics.read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # a kill or a full disk can tear a line
                lines.append(json.loads(line))
        return lines

    def read_status(self) -> dict[str, Any]:
        try:
            status: dict[str, Any] = json.loads(self.status.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"{self.path} has no readable status.json: no run has started there") from error
        return status | {"state": "died"} if status["state"] == "running" and not self.is_live else status


def find_checkpoint(path: Path | str) -> tuple[Path, Checkpoint]:
    """A checkpoint file as it is. A run directory stands for its best checkpoint, or else its latest."""
    path = Path(path).expanduser()
    if path.is_file():
        return path, Checkpoint.load(path)
    if not path.is_dir():
        raise UsageError(f"{path} does not exist")
    archive = CheckpointArchive(path)
    if found := archive.best_if_readable() or archive.latest():
        return found
    raise UsageError(f"{path} holds no checkpoint")


def _versions() -> dict[str, str]:
    found = {}
    for name in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def _git_commit() -> str | None:
    """Of the current folder, with -dirty if it has uncommitted changes."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
