"""The machine's processes as `ps` lists them, for systems that have no /proc."""

import subprocess
from typing import NamedTuple


class Process(NamedTuple):
    """A live process."""

    parent: int
    group: int


def read() -> dict[int, Process]:
    """By process id. It leaves out zombies, and `ps` itself."""
    command = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "state="]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return {
        int(pid): Process(int(parent), int(group))
        for pid, parent, group, state in rows
        if not state.startswith("Z") and int(pid) != ps.pid
    }


def descendants(pid: int, table: dict[int, Process]) -> set[int]:
    children = {child for child, process in table.items() if process.parent == pid}
    return children.union(*(descendants(child, table) for child in children))
