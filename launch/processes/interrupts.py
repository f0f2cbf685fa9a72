"""Turns the first stop signal into an orderly stop, and a second Ctrl-C into an immediate one."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

from a3c.launch.processes.fork_server import STOP_SIGNALS

# A wrapper such as `timeout` delivers one signal twice within a moment: to us, then to our group.
ECHO_SECONDS = 0.05
CLEAN_UP_SECONDS = 1.0  # after a forced stop, in which more Ctrl-Cs do not break into the clean-up


class Interrupted(KeyboardInterrupt):
    """A stop signal, raised once it is safe to stop. Its number gives the exit status."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Interrupts:
    """Notes stop signals, for the caller to act on at a safe point. It puts the old handlers back on exit."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.forced = False
        self._ignored_until = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
                    continue  # under nohup, the user wants the run to go on when the terminal closes
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self.received:
            raise Interrupted(self.received)

    def _handle(self, number: int, _: object) -> None:
        if not self.received:
            self.received, self._ignored_until = number, time.monotonic() + ECHO_SECONDS
        elif number == signal.SIGINT and time.monotonic() > self._ignored_until:
            self.forced, self._ignored_until = True, time.monotonic() + CLEAN_UP_SECONDS
            raise Interrupted(number)


@contextlib.contextmanager
def quiet_exit() -> Iterator[None]:
    """For a command: once it is ending, Ctrl-C kills it, where Python would print a traceback."""

    def interrupt_once(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # as in a background job
        yield
        return
    signal.signal(signal.SIGINT, interrupt_once)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
