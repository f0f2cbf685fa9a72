"""A running program, and the pipes to it."""

import contextlib
import logging
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping

from a3c.errors import ProgramEnded, UsageError
from a3c.workers import linux
from a3c.workers.envs.sources.deadlock import waits_only_for_input
from a3c.workers.envs.sources.program_lines import BadLine, quoted

log = logging.getLogger(__name__)
MAX_LINE_BYTES = 2**24
LOOK_SECONDS = 0.5  # of silence, between two looks at whether it is stuck
HINT_SECONDS = 10
LAST_WORDS_SECONDS = 1.0
CLOSE_SECONDS = 10


class ProgramProcess:
    """Sends lines, and gives those that begin with `a3c`. The program's other lines go to our own output."""

    def __init__(self, words: list[str], variables: Mapping[str, str]) -> None:
        try:
            self._process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, **variables}
            )
        except PermissionError as error:
            raise UsageError(
                f"cannot run the program {words[0]!r}: it is not executable (chmod +x)"
            ) from error
        except OSError as error:
            here = f"; for the file in this folder, write ./{words[0]}" if _is_only_here(words[0]) else ""
            raise UsageError(f"cannot run the program {words[0]!r}: {error.strerror}{here}") from error
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout.fileno()
        self._poller = select.poll()
        self._poller.register(self._output, select.POLLIN)
        self._unread, self._has_ended = bytearray(), False
        self._last_sent = self._last_other = ""
        self._is_answering = False

    def send(self, line: str) -> None:
        self._last_sent, self._last_other = line, ""
        with contextlib.suppress(BrokenPipeError):  # it has ended, which the next `receive` reports
            self._input.write(f"{line}\n".encode())
            self._input.flush()

    def receive(self, expected: str) -> str:
        """The next line of the protocol. `expected` is its kind, for the errors."""
        silent_looks = stuck_looks = 0
        while not self._has_ended:
            for line in self._lines_within(LOOK_SECONDS):
                if _is_ours(line):
                    self._is_answering = self._is_answering or expected == "result"
                    return line
                self._pass_on(line)
            if self._has_ended:
                break
            silent_looks += 1
            stuck_looks = stuck_looks + 1 if waits_only_for_input(self._process.pid) else 0
            if stuck_looks == 2:
                raise self._why_it_is_stuck(expected)
            if silent_looks * LOOK_SECONDS == HINT_SECONDS and not self._is_answering:
                log.info(
                    'no "a3c %s" line from the program for %d s. It may be slow, or not flush its output',
                    *(expected, HINT_SECONDS),
                )
        raise self._why_it_ended(expected)

    def next_line(self) -> str:
        """Of any kind, or nothing if none comes soon."""
        return next(self._lines_within(LOOK_SECONDS), "")

    def close(self) -> None:
        if self._input.closed:
            return
        children = linux.descendants(self._process.pid)  # once it has exited, nothing leads to them
        self.send("close")
        self._close_input()
        deadline = time.monotonic() + CLOSE_SECONDS
        with contextlib.suppress(BadLine):
            while self._process.poll() is None and time.monotonic() < deadline:
                self._pass_on_what_comes(0.01)  # or a full pipe would keep it from ending
                if self._has_ended:
                    time.sleep(0.001)
            self._pass_on_what_comes(0)
        self.kill()
        linux.kill_all(linux.running(children))

    def kill(self) -> None:
        if self._process.poll() is None:
            linux.kill_all([*linux.descendants(self._process.pid), self._process.pid])
        self._close_input()
        with self._process:  # closes its output, and waits for it
            self._has_ended = True

    def _lines_within(self, seconds: float) -> Iterator[str]:
        """Whole lines, until that time is up or the output ends."""
        deadline, searched, is_late = time.monotonic() + seconds, 0, False
        while True:
            if (end := self._unread.find(b"\n", searched, MAX_LINE_BYTES + 1)) >= 0:
                line, searched = self._unread[:end].decode(errors="replace"), 0
                del self._unread[: end + 1]
                yield line
                continue
            if (searched := len(self._unread)) > MAX_LINE_BYTES:
                start = self._unread[:1000].decode(errors="replace")
                raise BadLine(f"a line may have {MAX_LINE_BYTES >> 20} MB at most", start)
            if self._has_ended or is_late or not self._read_more(deadline - time.monotonic()):
                return
            is_late = time.monotonic() > deadline  # a program may never stop printing

    def _read_more(self, seconds: float) -> bool:
        if not self._poller.poll(max(0, 1000 * seconds)):
            self._has_ended = self._process.poll() is not None  # a child of it may hold the pipe open
            return False
        data = os.read(self._output, 2**16)
        self._unread += data
        self._has_ended = not data
        return bool(data)

    def _pass_on(self, line: str) -> None:
        self._last_other = line if line.strip() else self._last_other
        print(line.rstrip("\r"), file=sys.stderr)

    def _pass_on_what_comes(self, seconds: float) -> None:
        for line in self._lines_within(seconds):
            if not _is_ours(line):  # as is the answer to a step that a stop cut short
                self._pass_on(line)

    def _close_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._input.close()

    def _why_it_is_stuck(self, expected: str) -> UsageError:
        """Most programs exit at the end of their input, and then write what they had held back."""
        if _is_ours(unfinished := self._unread.decode(errors="replace")):
            return BadLine("a line must end in a newline", unfinished)
        self._close_input()
        for line in self._lines_within(LAST_WORDS_SECONDS):
            if _is_ours(line):
                return BadLine(
                    "the program must flush its output after each line; this came only as it ended", line
                )
            self._pass_on(line)
        missing = f'has not written and flushed "a3c {expected}"'
        if f"a3c {expected}" in self._last_other:
            missing = f'"a3c {expected}" must begin its line'
        return UsageError(f"the program waits for input, but {missing}{self._context()}")

    def _why_it_ended(self, expected: str) -> ProgramEnded:
        if self._unread:
            self._pass_on(self._unread.decode(errors="replace"))
        try:
            status = self._process.wait(LAST_WORDS_SECONDS)
        except subprocess.TimeoutExpired:
            how = "closed its output"
        else:
            how = (
                f"exited with status {status}" if status >= 0 else f"was killed ({signal.strsignal(-status)})"
            )
        return ProgramEnded(f'the program {how} before it wrote "a3c {expected}"{self._context()}')

    def _context(self) -> str:
        """Without the numbers that were sent, so that the log can tell that a failure repeats."""
        asked = f' in answer to "{self._last_sent.split()[0]}"' if self._last_sent else ""
        return asked + (f"; its last line was {quoted(self._last_other)}" if self._last_other else "")


def _is_ours(line: str) -> bool:
    return line.lstrip("\ufeff").split(maxsplit=1)[:1] == ["a3c"]


def _is_only_here(name: str) -> bool:
    return "/" not in name and os.path.isfile(name)
