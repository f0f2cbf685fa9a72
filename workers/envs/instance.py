"""One env object with what it holds: a port, a scratch folder and child processes."""

import contextlib
import dataclasses
import logging
import os
import random
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from a3c.data.gym_spaces import notes_on, read_spaces
from a3c.data.spaces import Spaces
from a3c.workers import linux
from a3c.workers.envs.factory import OptionalArguments, find_source, make_env
from a3c.workers.envs.mask_method import with_mask_in_info
from a3c.workers.envs.results import read_reset
from a3c.workers.envs.setup import EnvContext, EnvSetup
from a3c.workers.multiagent.joint_env import JointEnv

log = logging.getLogger(__name__)
PORTS = range(20_000, 32_768)  # below the range that outgoing connections draw from
# Each env is built where the first was. Its module may change the folder on import, which happens only once.
_FOLDERS_AFTER_IMPORT: dict[tuple[str, Path], Path] = {}


class EnvInstance:
    """The user's env object. It tracks the processes that the env starts, so that none outlives it."""

    def __init__(self, setup: EnvSetup, index: int, count: int, seed: int) -> None:
        self._setup, self._index, self._seed = setup, index, seed
        self._held = contextlib.ExitStack()
        self._others = linux.descendants(os.getpid())
        self._was_reset = False
        with linux.mark_raised_by(1 + index) as self._mark, contextlib.ExitStack() as on_error:
            on_error.push(self._held)
            self.env = self._build(count)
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
        return read_reset(result, getattr(self.env, "observation_space", None))

    def spaces(self, info: dict[str, Any]) -> Spaces:
        """`info` is that of a reset."""
        if isinstance(self.env, JointEnv):
            found = self.env.spaces
        else:
            found = read_spaces(*self._gym_spaces(self.env), info, rules=self._setup.config.input_rules)
        version = getattr(self._own, "version", getattr(self._own.unwrapped, "version", ""))
        return dataclasses.replace(found, version=str(version))

    def notes(self, spaces: Spaces) -> list[str]:
        if isinstance(self.env, JointEnv):
            return self.env.notes
        return notes_on(self._gym_spaces(self.env)[0], spaces)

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

    def _build(self, count: int) -> Any:
        """Undoes what importing or building an env may do to its process that would hurt the run."""
        config, rng = self._setup.config, np.random.default_rng(self._seed)
        os.chdir(self._setup.folder)
        with _signal_handlers_kept():
            source = find_source(config, self._setup.pickled_factory)
            os.chdir(_FOLDERS_AFTER_IMPORT.setdefault((config.env, self._setup.folder), Path.cwd()))
            seed_globals(rng)  # after a `np.random.seed(0)` in the module, all envs would play alike
            self._own = make_env(
                source, config, OptionalArguments(count, self._context, self._setup.render_mode)
            )
        seed_globals(rng)
        actions = self._gym_spaces(self._own)[1]
        if config.input_rules == 1 or isinstance(actions, Box):
            return self._own
        return with_mask_in_info(self._own)

    @staticmethod
    def _gym_spaces(env: Any) -> tuple[Any, Any]:
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        return getattr(env, f"{prefix}observation_space", None), getattr(env, f"{prefix}action_space", None)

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


@contextlib.contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """With a simulator's own handlers in their place, a stop would not reach the worker."""
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)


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
