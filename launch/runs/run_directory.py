"""The files of a run. See docs/reference.md for their formats."""

import contextlib
import datetime
import importlib.metadata
import json
import platform
import re
import secrets
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import a3c
from a3c.config import parsers
from a3c.config.settings import Config, plain_settings
from a3c.errors import UsageError
from a3c.launch.processes.arguments import command_as_typed
from a3c.launch.runs import config_file
from a3c.launch.runs.ownership import Ownership
from a3c.storage.archive import DEMONSTRATIONS_FILE, REPLAY_FILE, CheckpointArchive
from a3c.storage.checkpoint import Checkpoint, DamagedCheckpoint
from a3c.storage.files import open_atomically, write_atomically
from a3c.storage.run_folder import RunFolder
from a3c.transport.tokens import KEY_BYTES, Token

FORMAT = 1
STARTING = {"state": "running", "metrics": {}, "hosts": [], "waiting_for": "one env to start"}
STALE_SECONDS = 10  # while its learner's loop turns, a run writes its status at least every three
PACKAGES = ("numpy", "gymnasium", "torch", "pyzmq", "msgspec", "safetensors", "ale-py", "mujoco")


class _File:
    """An attribute that gives one file's path, wherever the run's files go at that moment."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, directory: "RunDirectory", _: type) -> Path:
        return directory.path / self._name


class RunDirectory:
    """Knows where each of a run's files is, and locks the folder for the one run that is live in it."""

    config = _File("config.toml")
    history = _File("run.json")
    metrics = _File("metrics.jsonl")
    status = _File("status.json")
    log = _File("log.txt")
    env_output = _File("env-output.txt")
    replay = _File(REPLAY_FILE)
    demonstrations = _File(DEMONSTRATIONS_FILE)
    address = _File("address")
    token = _File("token")
    _key = _File("learner.key")

    def __init__(self, path: Path | str) -> None:
        self._folder = RunFolder(Path(path).expanduser())
        self.archive = CheckpointArchive(self._folder)
        self.ownership = Ownership(self._folder)

    @property
    def path(self) -> Path:
        """Changes if the run loses the directory that it has claimed."""
        return self._folder.path

    @property
    def is_lost(self) -> bool:
        return self._folder.is_lost

    @staticmethod
    def default_path(config: Config) -> Path:
        """Under runs/, named after the env, the algorithm and the time."""
        own = config.variant(-1, 0)
        simulator = own.env or Path(shlex.split(own.simulator)[0]).name
        names = (re.sub(r"[^\w.-]+", "-", name.rpartition(":")[2]) for name in (simulator, config.algo))
        return Path("runs", "-".join([*names, time.strftime("%Y%m%d-%H%M%S"), secrets.token_hex(2)]))

    @property
    def holds_a_run(self) -> bool:
        return self.config.exists() or self.metrics.exists() or bool(self.archive.newest_first())

    @property
    def is_live(self) -> bool:
        return self.ownership.is_live

    @property
    def has_finished(self) -> bool:
        try:
            return bool(self.read_status()["state"] == "finished")
        except UsageError:
            return False

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with self._refused_on_error():
                self.archive.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(self.ownership.claim())
            if self.ownership.has_taken_over:
                self._copy_replay()
            try:
                yield
            finally:
                if not self.holds_a_run:  # it never started, so leave nothing behind
                    self._remove()

    def lock(self) -> None:
        """Takes the spare directory too, after the claimed one was lost."""
        with self._refused_on_error():
            self.archive.folder.mkdir(parents=True, exist_ok=True)
            self.ownership.lock()

    def _copy_replay(self) -> None:
        """The last owner may only be suspended, and would then write to the file that it has mapped."""
        with (
            contextlib.suppress(OSError),  # there is none, or no room for two
            self.replay.open("rb") as old,
            open_atomically(self.replay, durable=False) as new,
        ):
            shutil.copyfileobj(old, new)

    @contextlib.contextmanager
    def _refused_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot use {self.path} as a run directory: {error.strerror}") from error

    def read_settings(self) -> dict[str, Any]:
        """From config.toml. What that has lost comes from the latest checkpoint."""
        self.starts()  # which refuses a later format
        if not (self.archive.newest_first() or (self.config.is_file() and self.history.is_file())):
            raise UsageError(
                f"{self.path} is not a run directory: it needs a checkpoint, or a config.toml and a run.json"
            )
        if config_file.is_whole(self.config):
            return config_file.read(self.config)
        if not (latest := self.archive.latest()):
            raise UsageError(f"{self.config} is cut short, and there is no checkpoint to take the rest from")
        return plain_settings(latest[1].config) | config_file.read_what_is_left(self.config)

    def has_trained_on(self, config: Config) -> bool:
        """Whether the run has taken steps, in an env with these very settings."""
        for path in self.archive.newest_first():
            with contextlib.suppress(DamagedCheckpoint):  # the learner reports it
                saved = Checkpoint.load(path)
                return saved.counters.steps > 0 and saved.was_scored_as(config)
        return False

    def damage(self) -> dict[Path, str]:
        """The files that a resume has to replace, each with a warning."""
        found = {}
        if not config_file.is_whole(self.config):
            found[self.config] = "is missing or cut short; the checkpoint's settings fill in for it"
        if not self.starts():
            found[self.history] = "is missing or damaged; the record of earlier starts is lost"
        if self._key.exists() and self._key.stat().st_size != KEY_BYTES:
            found[self._key] = "is damaged; hosts need the new token"
        return {path: f"{path} {what}" for path, what in found.items()}

    def starts(self) -> list[dict[str, Any]]:
        """Empty if run.json is missing or damaged, since a run can go on without it."""
        try:
            history = json.loads(self.history.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return []
        if not isinstance(history, dict):
            return []
        if (found := history.get("format", FORMAT)) != FORMAT:
            raise UsageError(f"{self.path} has run format {found}, but this a3c reads {FORMAT}")
        return list(history.get("starts", []))

    def record_start(self, config: Config, steps: int) -> None:
        start = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "host": platform.node(),
            "steps": steps,
            "command": command_as_typed(),
            "git_commit": _git_commit(),
            "versions": {"a3c": a3c.__version__, "python": platform.python_version(), **_versions()},
        }
        history = {"format": FORMAT, "starts": [*self.starts(), start]}
        for path in filter(Path.exists, self.damage()):
            path.replace(path.with_name(f"{path.name}.damaged"))
        write_atomically(self.history, json.dumps(history, indent=1).encode())
        write_atomically(self.config, config_file.render(config).encode())

    def record_device(self, device: str) -> None:
        if starts := self.starts():
            starts[-1]["device"] = device
            write_atomically(
                self.history, json.dumps({"format": FORMAT, "starts": starts}, indent=1).encode()
            )

    def secret(self) -> bytes:
        """The learner's key. It stays the same across resumes, so the token does too."""
        stored = self._key.read_bytes() if self._key.exists() else b""
        return stored if len(stored) == KEY_BYTES else secrets.token_bytes(KEY_BYTES)

    def record_address(self, address: str, secret: bytes) -> None:
        write_atomically(self._key, secret, mode=0o600)
        write_atomically(self.token, f"{Token.of(secret).text()}\n".encode(), mode=0o600)
        write_atomically(self.address, f"{address}\n".encode(), mode=0o600)

    def read_address(self) -> str | None:
        """Where the learner last listened, unless it never has or the file is damaged."""
        try:
            return parsers.address(self.address.read_text())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def read_addresses(self) -> list[str]:
        """That address, and then the others at which the learner may be reached."""
        if not (address := self.read_address()):
            return []
        with contextlib.suppress(OSError, ValueError):
            if (status := json.loads(self.status.read_bytes())).get("address") == address:
                return [address, *status.get("other_addresses", [])]
        return [address]

    def last_port(self) -> int:
        address = self.read_address()
        return int(address.rpartition(":")[2]) if address else 0

    def read_metrics(self) -> Iterator[dict[str, Any]]:
        """One line at a time, since a long run has millions."""
        if not self.metrics.exists():
            return
        with self.metrics.open("rb") as file:
            for line in file:
                try:
                    metrics = json.loads(line)
                except ValueError:  # a kill or a full disk can tear a line
                    continue
                if isinstance(metrics, dict) and "steps" in metrics:
                    yield metrics

    def read_status(self) -> dict[str, Any]:
        try:
            status: dict[str, Any] = json.loads(self.status.read_bytes())
        except (OSError, ValueError) as error:
            if self.is_live:
                return dict(STARTING)
            raise UsageError(f"{self.path} has no readable status.json: no run has started there") from error
        if status["state"] != "running":
            return status
        if not self.is_live:
            return status | {"state": "died"}
        silence = time.time() - status["time"]
        return status | {"silent_seconds": silence} if silence > STALE_SECONDS else status

    def _remove(self) -> None:
        checkpoints = self.archive.folder  # taken first, since `path` changes once the lock is gone
        self.replay.unlink(missing_ok=True)
        self.demonstrations.unlink(missing_ok=True)
        self.env_output.unlink(missing_ok=True)
        self.ownership.erase()
        with contextlib.suppress(OSError):
            checkpoints.rmdir()
            checkpoints.parent.rmdir()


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
