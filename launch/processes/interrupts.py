"""Turns the first stop signal into an orderly stop, and a second Ctrl-C into an immediate one."""

import signal
import threading
import time
from typing import Any, Self

from a3c.launch.processes.fork_server import STOP_SIGNALS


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
        self._received_at = 0.0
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
            self.received, self._received_at = number, time.monotonic()
        # A wrapper such as `timeout` delivers one signal twice within a moment: to us, then to our group.
        elif number == signal.SIGINT and time.monotonic() - self._received_at > 0.05:
            self.forced = True
            raise Interrupted(number)
