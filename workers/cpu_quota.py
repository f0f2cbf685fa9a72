"""How much CPU time a container may use. Its processes still see every core of the host."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the least quota of this process's control group and those above it, or else infinity."""
    return min(map(_quota_of, _groups(root)), default=math.inf)


def _groups(root: Path) -> Iterator[Path]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):  # version 2 names no controller
            continue
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        # A container may have its own group mounted as the root, so the lower folders need not exist.
        group = PurePosixPath(name.lstrip("/"))
        yield from (mount / each for each in (group, *group.parents))


def _quota_of(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with contextlib.suppress(OSError):
            quota, period = " ".join((group / name).read_text() for name in names).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf
