"""One env object with what it holds: a port, a scratch folder and child processes."""

import contextlib
import logging
import os
import random
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from a3c.data.spaces import MASK, Spaces
from a3c.errors import UsageError
from a3c.workers import linux
from a3c.workers.envs.factory import EnvContext, OptionalArguments, make_env
from a3c.workers.envs.setup import EnvSetup

log = logging.getLogger(__name__)
PORTS = range(20_000, 32_768)  # below the range that outgoing connections draw from


class EnvInstance:
    """The user's env object. It tracks the processes that the env starts, so that none outlives it."""

    def __init__(self, setup: EnvSetup, index: int, count: int, seed: int) -> None:
        self._setup, self._index, self._seed = setup, index, seed
        self._held = contextlib.ExitStack()
        self._others = linux.descendants(os.getpid())
        self._was_reset = False
        with linux.mark_raised_by(1 + index) as self._mark, contextlib.ExitStack() as on_error:
            on_error.push(self._held)
            self.env: Any = make_env(
                setup.config,
                setup.pickled_factory,
                OptionalArguments(count, self._context, setup.render_mode),
            )
            on_error.pop_all()
        self._children = linux.descendants(os.getpid()) - self._others
        self.vectorized = isinstance(self.env, VectorEnv)

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if self._was_reset:
            result = self.env.reset(seed=seed)
        else:  # many simulators start their processes with the first reset
            before = linux.descendants(os.getpid())
            with linux.mark_raised_by(1 + self._index):
                result, self._was_reset = self.env.reset(seed=seed), True
            self._children |= linux.descendants(os.getpid()) - before
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise UsageError("reset() must return (observation, info); this env follows the old gym API")
        return result

    def spaces(self, info: dict[str, Any]) -> Spaces:
        """`info` is that of a reset."""
        prefix = "single_" if self.vectorized else ""
        pair = (getattr(self.env, f"{prefix}{part}_space", None) for part in ("observation", "action"))
        found = Spaces.of(*pair, info_mask=MASK in info)
        version = getattr(self.env, "version", getattr(self.env.unwrapped, "version", ""))
        return Spaces(found.observations, found.actions, found.mask, str(version))

    def close(self) -> None:
        with self._held:
            try:
                self.env.close()
            except Exception as error:  # a broken simulator often cannot close; the others still must
                log.warning("closing env %d raised %r", self._index, error)

    def destroy(self, *, alone: bool) -> None:
        """Close a failed env, and return once its processes are gone, so that a licence is free again.

        `alone` says that this process has no other env, so that every process started since is this one's.
        """
        current = linux.descendants(os.getpid())
        own = current - self._others if alone else self._children
        # A recorded id may have passed to a stranger since: take only what is still in our tree or group.
        own = (own & current) | linux.running(own | self._children, os.getpgrp())
        own = own.union(*map(linux.descendants, own))
        if self._mark:
            own |= linux.marked(self._mark)
        self.close()
        while own := linux.running(own):
            linux.kill_all(own)
            time.sleep(0.01)

    def _context(self) -> EnvContext:
        folder = tempfile.TemporaryDirectory(
            prefix=scratch_prefix(os.getpid()), dir=self._setup.scratch, ignore_cleanup_errors=True
        )
        scratch = Path(self._held.enter_context(folder))
        return EnvContext(self._free_port(), scratch, self._seed, self._index, self._setup.role)

    def _free_port(self) -> int:
        # The reservation keeps other runs off the port until the simulator gets round to binding it.
        for port in random.SystemRandom().sample(PORTS, 500):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack, socket.socket() as trial:
                linux.reserve(f"a3c-port-{port}", stack)
                trial.bind(("", port))
                self._held.push(stack.pop_all())
                return port
        raise OSError(f"no free port between {PORTS.start} and {PORTS.stop}")


def scratch_prefix(pid: int) -> str:
    """It names the process, so that the folders of one that has crashed can be found."""
    return f"env-{pid}-"


def seed_globals(rng: np.random.Generator) -> None:
    """Many simulators draw from the global generators, which forked workers would otherwise share."""
    random.seed(draw_seed(rng))
    np.random.seed(draw_seed(rng))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(draw_seed(rng))


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 2**16))  # a vector env adds its indices, and some simulators take int32
