"""What envs and their programs print. It goes through a pipe to a capped log, never straight to the terminal.

A terminal, or a program such as `head`, may go away or stop reading, and the env would then fail or freeze.
"""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from pathlib import Path

from a3c.errors import RunFailed, UsageError, escape_control_codes

log = logging.getLogger(__name__)
PIPE_NAME = "output"
MAX_FILE_BYTES = 5 * 10**6
MAX_SHOWN_BYTES = 20_000  # less than a pipe holds, so showing them cannot block
MAX_SHOWN_LINES = 40
LAST_BYTES = 2000
Sink = Callable[[bytes], None]


class CappedFile:
    """Appends to a file. A full one takes the place of the one before it, whose name ends in `.old`."""

    def __init__(self, find_file: Callable[[], Path]) -> None:
        self._find_file = find_file
        self.has_written = False

    def __call__(self, data: bytes) -> None:
        path, self.has_written = self._find_file(), True
        with contextlib.suppress(OSError):  # on a full disk the run goes on
            if path.exists() and path.stat().st_size + len(data) > MAX_FILE_BYTES:
                path.replace(path.with_name(f"{path.name}.old"))
            with path.open("ab") as file:
                file.write(data)


class CappedTerminal:
    """For a command with no run directory: shows the beginning, on standard error."""

    def __init__(self) -> None:
        self._shown, self._is_full = b"", False

    def __call__(self, data: bytes) -> None:
        if self._is_full:
            return
        whole = self._shown + data
        kept = b"".join(whole[:MAX_SHOWN_BYTES].splitlines(keepends=True)[:MAX_SHOWN_LINES])
        text = kept[len(self._shown) :].decode(errors="replace")
        self._shown, self._is_full = kept, kept != whole
        if self._is_full:
            text += "\n(the rest of the env's output is not shown)\n"
        with contextlib.suppress(OSError):
            print(escape_control_codes(text), end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def collecting_output(scratch: Path, sink: Sink) -> Iterator[None]:
    """For the env processes that use this scratch folder. A failure is shown with their last words."""
    os.mkfifo(scratch / PIPE_NAME)
    pipe = os.open(scratch / PIPE_NAME, os.O_RDWR)  # as a writer too, so that it never ends between two envs
    stopped, stop = os.pipe()
    last = bytearray()

    def copy() -> None:
        reads_after_stop = 0  # limited, since a daemon may print for ever
        while pipe in (ready := wait([pipe, stopped])) and reads_after_stop < 2:
            reads_after_stop += stopped in ready
            sink(data := os.read(pipe, 2**16))
            last[:] = (last + data)[-LAST_BYTES:]

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    has_failed = False
    try:
        yield
    except (RunFailed, UsageError):
        has_failed = True
        raise
    finally:
        os.close(stop)
        thread.join(5)
        if not thread.is_alive():
            os.close(pipe)
            os.close(stopped)
        if has_failed and last and isinstance(sink, CappedFile):
            log.warning("the env's last output:\n%s", last.decode(errors="replace"))


def send_output_to_launcher(scratch: Path) -> None:
    """In an env's process. The programs that it starts inherit this."""
    pipe = os.open(scratch / PIPE_NAME, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(pipe, descriptor)
    os.close(pipe)
    # By lines, so that a crash loses none, and those of several envs do not mix.
    sys.stdout = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
