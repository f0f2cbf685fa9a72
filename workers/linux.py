"""Every Linux-only call. Elsewhere each does the portable minimum."""

import contextlib
import ctypes
import fcntl
import math
import os
import resource
import signal
import socket
import struct
import sys
import threading
from collections.abc import Iterable, Iterator
from multiprocessing.connection import wait
from pathlib import Path

from a3c.workers import process_table
from a3c.workers.cpu_quota import cpu_quota

PR_SET_PDEATHSIG = 1
RLIMIT_LOCKS = 10  # Linux has not enforced this limit since 2.4
MARKS = range(2**61, 2**62, 2**24)  # one for each worker, with room above it for one for each env
SYS_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def available() -> bool:
    return sys.platform == "linux" and not os.environ.get("A3C_PORTABLE")


def cores() -> int:
    """Those that this process may use, by its affinity, its container's quota and its Slurm allocation."""
    if not available():
        return os.cpu_count() or 1
    allocated = float(os.environ.get("SLURM_CPUS_ON_NODE") or math.inf)  # not every site sets the affinity
    return math.ceil(min(len(os.sched_getaffinity(0)), cpu_quota(), allocated))


def kill_group_when_closed(sentinel: int) -> None:
    """Have the kernel kill this process group when the pipe closes, even while a step holds the GIL."""
    if available():
        fcntl.fcntl(sentinel, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(sentinel, fcntl.F_SETFL, fcntl.fcntl(sentinel, fcntl.F_GETFL) | os.O_ASYNC)
        if wait([sentinel], 0):  # it closed before the request
            _kill_group_after(sentinel)
    else:
        threading.Thread(target=_kill_group_after, args=(sentinel,), daemon=True).start()


def die_with_parent(by: int = signal.SIGKILL) -> None:
    if available():
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, by)


def keep_freed_memory() -> None:
    """By default glibc returns each update's large arrays to the kernel, and faults them in again."""
    if available() and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 2**30)
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that it allows
        mallopt(M_ARENA_MAX, 1)  # the update thread would get an arena of its own, which is trimmed anyway


def request_time_slice(seconds: float) -> None:
    """A long slice is rarely interrupted; a short one gets a core soon after waking. Needs Linux 6.12."""
    if available() and (number := SYS_SCHED_SETATTR.get(os.uname().machine)):
        attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, round(seconds * 1e9), 0, 0)
        ctypes.CDLL(None).syscall(number, 0, attributes, 0)


def descendants(pid: int) -> set[int]:
    """Reads only that tree. psutil reads every process on the machine, which would slow each env's start."""
    if not available():
        return process_table.descendants(pid, process_table.read())
    found: set[int] = set()
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            found.update(map(int, listing.read_text().split()))
    return found.union(*map(descendants, found))


def memory_of_tree(pid: int) -> int:
    """Resident bytes of a process and its descendants. Pages that they share count for each."""
    if not available():
        return 0
    pages = 0
    for each in (pid, *descendants(pid)):
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{each}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def running(pids: Iterable[int], group: int | None = None) -> set[int]:
    """Those that are alive, and in the process group if one is given. A zombie holds no licence or port."""
    if not available():
        table = process_table.read()
        return {pid for pid in pids if pid in table and group in (None, table[pid].group)}
    alive = set()
    for pid in pids:
        with contextlib.suppress(OSError, ValueError):
            state, _, own_group = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:3]
            if state != "Z" and group in (None, int(own_group)):
                alive.add(pid)
    return alive


def kill_group(group: int) -> bool:
    """SIGKILL a process group. Returns whether it is gone."""
    try:
        os.killpg(group, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        return True
    return available() and not running(_all_processes(), group)


def set_mark(mark: int) -> None:
    """Give this process a number that all it starts will inherit.

    A daemon leaves its parent and its process group, and may clear its environment. Its limits stay, so the
    number is kept in one that has no effect.
    """
    if available():
        with contextlib.suppress(ValueError):  # the hard limit is lower, so daemons go unmarked
            resource.setrlimit(RLIMIT_LOCKS, (mark, resource.getrlimit(RLIMIT_LOCKS)[1]))


@contextlib.contextmanager
def mark_raised_by(offset: int) -> Iterator[int | None]:
    """Gives the mark of the processes that are started within it, or None if this process has no mark."""
    own = resource.getrlimit(RLIMIT_LOCKS)[0] if available() else 0
    if own not in MARKS:
        yield None
        return
    set_mark(own + offset)
    try:
        yield own + offset
    finally:
        set_mark(own)


def marked(first: int, count: int = 1) -> set[int]:
    """The live processes with one of `count` marks from `first`."""
    found: set[int] = set()
    if not available():
        return found
    for pid in _all_processes():
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if first <= resource.prlimit(pid, RLIMIT_LOCKS)[0] < first + count:
                found.add(pid)
    return running(found)


def kill_all(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def reserve(name: str, stack: contextlib.ExitStack) -> None:
    """Hold a name on this node until the stack closes or the process dies. `OSError` if it is taken."""
    if available():
        stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{name}")


def _all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _kill_group_after(sentinel: int) -> None:
    wait([sentinel])
    os.killpg(0, signal.SIGKILL)
