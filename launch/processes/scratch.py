"""A host's private temporary folder, which holds the actors' socket and the envs' scratch folders."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import zmq

from a3c.errors import UsageError


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="a3c-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def actor_endpoint(scratch: Path) -> str:
    """Unencrypted, which costs a tenth as much; only this user can enter the folder."""
    path = scratch / "ipc"
    if len(bytes(path)) > zmq.IPC_PATH_MAX_LEN:
        raise UsageError(f"{scratch.parent} is too long a path for a socket; set TMPDIR to a shorter one")
    return f"ipc://{path}"
