"""Optional C versions of the dense networks, the optimisers and `Halve`. NumPy does the same, more slowly.

pip builds them where it finds GCC, once for each instruction set. See setup.py.
"""

import functools
import importlib
import importlib.util
import os
import sys
from typing import cast

from a3c.errors import unknown
from a3c.kernels.interface import Kernels

# The fastest comes first. Each has the flags that /proc/cpuinfo must show.
BUILDS = {"avx512": {"avx512f", "avx2", "fma"}, "avx2": {"avx2", "fma"}}


def usable_builds() -> list[str]:
    if sys.platform != "linux":
        return []
    with open("/proc/cpuinfo") as lines:
        flags = next((set(line.split()) for line in lines if line.startswith("flags")), set())
    built = [name for name in BUILDS if importlib.util.find_spec(f"{__name__}.{name}")]
    return [name for name in built if BUILDS[name] <= flags]


@functools.cache
def load() -> Kernels | None:
    """The fastest build that this processor can run, unless A3C_KERNELS names another, or `numpy`."""
    names = [*usable_builds(), "numpy"]
    name = os.environ.get("A3C_KERNELS", "").strip().lower() or names[0]
    if name not in names:
        raise unknown("A3C_KERNELS", name, names)
    return None if name == "numpy" else cast(Kernels, importlib.import_module(f"{__name__}.{name}"))
