"""An env's own child processes start as they would from a script, and obey signals as usual."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable

from a3c.launch.processes.fork_server import STOP_SIGNALS


def allow_plain_forks() -> None:
    """Call it once, in a process that runs envs."""
    masks: dict[int, Iterable[int]] = {}  # by thread

    def hold_signals() -> None:  # or a child that is ended at once would run our handler, and stop the worker
        masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)

    def release_signals() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.pop(threading.get_ident()))

    def forget_handlers() -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        release_signals()

    multiprocessing.set_start_method(None, force=True)
    os.register_at_fork(before=hold_signals, after_in_parent=release_signals, after_in_child=forget_handlers)
