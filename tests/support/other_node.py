"""`a3c` as on another node of a shared disk: python -m support.other_node NAME local|absent WORDS..."""

import errno
import fcntl
import os
import platform
import sys

from a3c.launch.cli import main
from a3c.launch.runs.ownership import Ownership


def always_free(file, operation):
    """As a lock that is local to a node is, on any other."""


def absent(file, operation):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


if __name__ == "__main__":
    name, locks, *words = sys.argv[1:]
    fcntl.flock, platform.node = {"local": always_free, "absent": absent}[locks], lambda: name
    Ownership.dead_after_seconds = float(os.environ.get("DEAD_AFTER_SECONDS", 60))
    sys.exit(main(words))
