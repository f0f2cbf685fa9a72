"""Starts children from a fork server of our own, and leaves the calling program's process as it was."""

import contextlib
import importlib
import multiprocessing
import os
import resource
import signal
import sys
import threading
from collections.abc import Iterator
from multiprocessing import forkserver, resource_tracker
from types import ModuleType

from a3c.launch.processes.scratch import socket_folder
from a3c.workers import linux

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PRELOADED = [
    "a3c.launch.processes.entry_points",
    "a3c.launch.training.probe",
    "gymnasium.wrappers",
    "numpy.random",
]
TORCH_MODULES = ["a3c.networks.torch_network"]
# These are read only as an interpreter starts. With a thread per core in every actor, the maths libraries
# would fight for the cores; and without a safe path, a clone's a3c/ folder would hide the installed package.
STARTUP_VARIABLES = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "PYTHONSAFEPATH",
    ),
    "1",
)
# For runs in several threads. Starting a child changes globals for a moment, and it reads the exit status
# of every other child, which can be read only once.
LOCK = threading.RLock()
# The children of multiprocessing's own server would inherit our blocked signals and our single thread.
_server = forkserver.ForkServer()


def warm_up(*, torch: bool) -> None:
    """Start the fork server, so that it imports while the launcher does, and children share its memory."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # each child costs the launcher three descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    if linux.available():
        _server.set_forkserver_preload([*PRELOADED, *TORCH_MODULES] if torch else PRELOADED)
        with clean_start():
            _server.ensure_running()


def import_numpy_with_one_thread() -> None:
    """For a launcher that does no maths. BLAS threads spin as they start, which slows the fork server."""
    with _startup_variables():
        importlib.import_module("numpy")


@contextlib.contextmanager
def stop_signals_held() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def clean_start() -> Iterator[None]:
    """What starts in here inherits blocked stop signals, so a signal to our group spares the fork server.

    It also sees an empty `__main__`, so it never runs the user's script again, with or without a guard.
    """
    with LOCK:
        socket_folder()  # made now, or multiprocessing might make it where no socket fits
        resource_tracker.ensure_running()  # first, because it unblocks signals as it starts
        main, connect = sys.modules["__main__"], forkserver.connect_to_new_process
        start_method = multiprocessing.get_start_method(allow_none=True)  # any start settles it for good
        with stop_signals_held(), _startup_variables():
            sys.modules["__main__"] = ModuleType("__main__")
            forkserver.connect_to_new_process = _server.connect_to_new_process
            try:
                yield
            finally:
                sys.modules["__main__"], forkserver.connect_to_new_process = main, connect
                multiprocessing.set_start_method(start_method, force=True)


@contextlib.contextmanager
def _startup_variables() -> Iterator[None]:
    before = {name: os.environ.get(name) for name in STARTUP_VARIABLES}
    os.environ.update(STARTUP_VARIABLES)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
