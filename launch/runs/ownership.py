"""Keeps a second run out of a live run's directory, even from another machine.

A file lock does that where it can. But some shared disks have no locks, and others keep them local to each
node. So the owner also rewrites the file `alive` every second.
"""

import contextlib
import fcntl
import json
import logging
import platform
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from a3c.errors import UsageError
from a3c.storage.run_folder import RunFolder

log = logging.getLogger(__name__)
FORMAT = 1
RENEW_SECONDS = 1.0


class SignOfLife(NamedTuple):
    """Which start of a run last said that it is here, from where, and when by its own clock."""

    id: str
    host: str
    time: float


class Ownership:
    """Takes a run directory, tells whether a live run has it, and carries a request for that run to stop."""

    dead_after_seconds = 15.0

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._held = contextlib.ExitStack()
        self._renewal = contextlib.ExitStack()
        self._id = secrets.token_hex(8)
        self.stop_was_asked = self.has_taken_over = False

    @property
    def _lock_file(self) -> Path:
        return self._folder.path / "lock"

    @property
    def _alive_file(self) -> Path:
        return self._folder.path / "alive"

    @property
    def _stop_file(self) -> Path:
        return self._folder.path / "stop"

    @property
    def is_live(self) -> bool:
        has_locks = True
        try:
            with self._lock_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            has_locks = False
        sign = self._sign_that_counts(has_locks=has_locks)
        return sign is not None and time.time() - sign.time < self.dead_after_seconds

    def ask_to_stop(self) -> None:
        self._stop_file.touch()

    def withdraw_request(self) -> None:
        self._stop_file.unlink(missing_ok=True)

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        with self._held:
            self.lock()
            self._folder.own(self._lock_file)
            self.withdraw_request()  # it was meant for an earlier start
            with self._renewal:
                self._renewal.enter_context(self._renewing())
                yield

    def erase(self) -> None:
        """Leaves no file of the claim behind."""
        self._renewal.close()
        self._lock_file.unlink(missing_ok=True)

    def lock(self) -> None:
        """Until the claim ends. The lock dies with its holder, so any node can take over."""
        failure = self._lock(self._held.enter_context(self._lock_file.open("a")))
        if failure:
            log.warning(
                "the disk of %s has no file locks (%s), so only signs of life keep a second run out",
                *(self._folder.path, failure),
            )
        if sign := self._sign_that_counts(has_locks=not failure):
            self._wait_out(sign)
            # If that run was only suspended, the new lock file will tell it to go on in another directory.
            self._lock_file.unlink()
            self.has_taken_over = True
            self._lock(self._held.enter_context(self._lock_file.open("a")))

    def _lock(self, file: IO[Any]) -> str | None:
        """Returns why not, if the disk has no locks."""
        for _ in range(10):  # `is_live` holds it for an instant
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return None
            except BlockingIOError:
                time.sleep(0.02)
            except OSError as error:
                return error.strerror
        raise UsageError(f"{self._folder.path} is in use by a live run")

    def _wait_out(self, sign: SignOfLife) -> None:
        """It goes by whether the sign changes, since the two machines' clocks may differ."""
        log.info("A run on %s did not end cleanly, or is still live; watching for a sign of life", sign.host)
        deadline = time.monotonic() + self.dead_after_seconds
        while time.monotonic() < deadline and self._alive_file.exists():
            if (newer := self.read_sign()) and newer != sign:
                raise UsageError(f"{self._folder.path} is in use by a live run on {newer.host}")
            time.sleep(0.1)

    def _sign_that_counts(self, *, has_locks: bool) -> SignOfLife | None:
        """The last sign of life, unless the free lock has already shown that its run is over."""
        sign = self.read_sign()
        return None if sign and has_locks and sign.host == platform.node() else sign

    def read_sign(self) -> SignOfLife | None:
        try:
            sign = json.loads(self._alive_file.read_bytes())
            return SignOfLife(sign["id"], sign["host"], sign["time"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    @contextlib.contextmanager
    def _renewing(self) -> Iterator[None]:
        def keep_renewing() -> None:
            while not is_over.wait(RENEW_SECONDS):
                # Without shared locks, two starts in one instant both get in. The first to notice leaves.
                if (sign := self.read_sign()) and sign.id != self._id:
                    with contextlib.suppress(OSError):
                        self._folder.leave()
                self._renew()

        self._renew()
        is_over, thread = threading.Event(), threading.Thread(target=keep_renewing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
            with contextlib.suppress(OSError):
                self._alive_file.unlink(missing_ok=True)
                self.withdraw_request()

    def _renew(self) -> None:
        sign = json.dumps({"format": FORMAT, "id": self._id, "host": platform.node(), "time": time.time()})
        with contextlib.suppress(OSError):  # the disk is full or away, which the run reports as it saves
            self.stop_was_asked |= self._stop_file.exists()
            # In place, since NFS may hide a replaced file for a minute, and at one length, so never empty.
            self._alive_file.touch()
            with self._alive_file.open("r+") as file:
                file.write(sign.ljust(400))
