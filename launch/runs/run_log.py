"""Where the log goes: to the terminal, and to the run directory once there is a run."""

import logging
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import ClassVar, Self

from a3c.errors import escape_control_codes

REMEMBERED = 1000
_of_this_thread: ContextVar[logging.Handler] = ContextVar("run_log")


class RunLog(logging.Handler):
    """Takes a3c's log for as long as it is entered. Runs in several threads each get their own records.

    So that a failing env cannot flood it, a repeated warning shows at its 1st, 2nd, 4th, ... time and once a
    minute, and its traceback only once.
    """

    _entering = threading.Lock()
    _callers_settings: ClassVar[list[tuple[int, bool]]] = []  # an entry for each that is entered

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__()
        self._shown_from = logging.WARNING if quiet else logging.INFO
        self._logger = logging.getLogger("a3c")
        self._seen: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._find_file: Callable[[], Path] | None = None
        self._unwritten: list[str] = []

    def __enter__(self) -> Self:
        self._outer = _of_this_thread.set(self)
        with self._entering:
            self._callers_settings.append((self._logger.level, self._logger.propagate))
            self._logger.addHandler(self)
            self._logger.setLevel(logging.DEBUG)
            self._logger.propagate = False
        return self

    def __exit__(self, *_: object) -> None:
        _of_this_thread.reset(self._outer)
        with self._entering:
            self._logger.removeHandler(self)
            # The last to leave takes what the first to enter found, in whichever order the runs end.
            level, self._logger.propagate = self._callers_settings.pop()
            self._logger.setLevel(level)

    def filter(self, record: logging.LogRecord) -> bool:
        return _of_this_thread.get(self) is self

    def write_to(self, find_file: Callable[[], Path]) -> None:
        self._find_file = find_file

    def emit(self, record: logging.LogRecord) -> None:
        text, details = record.getMessage(), getattr(record, "details", "")
        if record.levelno >= logging.WARNING:
            if not (times := self._count(text)):
                return
            text = f"warning: {text}" + (f" ({times} times)" if times > 1 else "")
            details = details if self._count(details) == 1 else ""
        text = escape_control_codes(f"{text}\n{details}".rstrip())
        if record.levelno >= self._shown_from:
            try:
                print(text, file=sys.stderr if record.levelno >= logging.WARNING else sys.stdout, flush=True)
            except OSError:  # the terminal has gone, but the run must still be saved
                self._shown_from = logging.CRITICAL + 1
        self._unwritten = [*self._unwritten[-REMEMBERED:], f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n"]
        if self._find_file:
            try:
                with self._find_file().open("a", encoding="utf-8", errors="replace") as file:
                    file.writelines(self._unwritten)
                self._unwritten = []
            except OSError:  # a full disk: the lines are kept for the next try
                return

    def _count(self, text: str) -> int:
        """How often it has come, or 0 if it is to be passed over this time."""
        times, shown_at = self._seen.pop(text, (0, 0.0))
        times, now = times + 1, time.monotonic()
        show = times.bit_count() == 1 or now - shown_at > 60
        self._seen[text] = times, now if show else shown_at
        if len(self._seen) > REMEMBERED:
            self._seen.popitem(last=False)
        return times if show else 0
