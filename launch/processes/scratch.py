"""A host's private temporary folders: one for the envs' scratch files, and one for sockets."""

import contextlib
import functools
import multiprocessing.util
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAX_TMPDIR_BYTES = 70  # a socket's path may have 103 bytes on macOS, and ours add up to 32 to this folder's


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    socket_folder()  # made now, or shared memory might make it where no socket fits
    with tempfile.TemporaryDirectory(prefix="a3c-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@functools.cache
def socket_folder() -> Path:
    """multiprocessing's own, which it makes once and removes at exit. Only this user can enter it."""
    usual = tempfile.gettempdir()
    if len(os.fsencode(usual)) > MAX_TMPDIR_BYTES:
        tempfile.tempdir = "/tmp"
    try:
        return Path(multiprocessing.util.get_temp_dir())
    finally:
        tempfile.tempdir = usual


def journal_folder(scratch: Path) -> Path:
    """A new one, since workers with other settings must not go on from the journals of those before."""
    return Path(tempfile.mkdtemp(prefix="journals-", dir=scratch))


def actor_endpoint(scratch: Path) -> str:
    """Unencrypted, which costs a tenth as much. The scratch folder's name keeps this host's apart."""
    return f"ipc://{socket_folder() / scratch.name}"
