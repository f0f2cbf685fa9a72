"""Tells a program that will never answer from one that is only slow, by its threads' system calls."""

import os
from pathlib import Path
from typing import NamedTuple

from a3c.workers import linux


class SystemCalls(NamedTuple):
    """Their numbers on one kind of processor."""

    read: int
    futex: int
    waits_for_child: tuple[int, ...]


CALLS = {"x86_64": SystemCalls(0, 202, (61, 247)), "aarch64": SystemCalls(63, 98, (260, 95))}


def waits_only_for_input(pid: int) -> bool:
    """Whether it reads its standard input, and no thread of it or its children can wake without that."""
    if not linux.available() or not (calls := CALLS.get(os.uname().machine)):
        return False
    is_reading = False
    try:
        for process in (pid, *linux.descendants(pid)):
            for thread in Path(f"/proc/{process}/task").iterdir():
                number, *arguments = (int(word, 0) for word in (thread / "syscall").read_text().split())
                if number == calls.read and _is_the_same_pipe(thread / f"fd/{arguments[0]}", pid):
                    is_reading = True
                elif not (number in calls.waits_for_child or (number == calls.futex and not arguments[3])):
                    return False  # a futex's fourth argument is its time limit
    except (OSError, ValueError):  # a thread is running, or has just ended
        return False
    return is_reading


def _is_the_same_pipe(descriptor: Path, pid: int) -> bool:
    target = os.readlink(descriptor)
    return target.startswith("pipe:") and target == os.readlink(f"/proc/{pid}/fd/0")
