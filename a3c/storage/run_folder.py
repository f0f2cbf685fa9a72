"""Where a run's files go, even after its directory has been deleted, moved or taken by another run."""

import os
import secrets
import tempfile
from pathlib import Path
from typing import NamedTuple


class Claim(NamedTuple):
    """How a run knows its own directory, and where it goes without it. The paths are absolute."""

    lock: Path
    identity: os.stat_result
    spare: Path

    def is_the_lock(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self.identity)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:  # a file server that is briefly away is no reason to leave
            return True


class RunFolder:
    """The directory that was named, for as long as it holds this run's lock file, and then a spare one.

    The launcher and the learner each have a copy, and come to the same answer without a word between them.
    """

    def __init__(self, named: Path) -> None:
        self._named = named
        self._claim: Claim | None = None

    def own(self, lock: Path) -> None:
        """The caller must keep the file open, so that its inode cannot pass to another."""
        named = self._named.resolve()
        parent = named.parent if os.access(named.parent, os.W_OK) else Path(tempfile.gettempdir())
        spare = parent / f"{named.name}-rescued-{secrets.token_hex(2)}"
        self._claim = Claim(named / lock.name, lock.stat(), spare)

    def leave(self) -> None:
        if self._claim:
            self._claim.spare.mkdir(exist_ok=True)

    @property
    def is_lost(self) -> bool:
        claim = self._claim
        return claim is not None and (os.path.isdir(claim.spare) or not claim.is_the_lock(claim.lock))

    @property
    def path(self) -> Path:
        if not (claim := self._claim):
            return self._named
        if self.is_lost:
            return claim.spare
        if claim.is_the_lock(self._named / claim.lock.name):
            return self._named  # as the user typed it, which reads better in messages
        return claim.lock.parent  # the process has changed its working directory
