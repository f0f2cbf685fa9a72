"""Replaces an env that has raised, and sets aside a step that gave nonsense.

An env that takes its whole process down, or hangs, is replaced by launch/processes/supervisor.py.
"""

import logging
import os
import time
from contextlib import ExitStack

import numpy as np

from a3c.errors import ProgramEnded, UsageError
from a3c.journal.step import MAX_REWARD, End, StepRecord
from a3c.workers.envs.instance import EnvInstance, draw_seed
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase, Stop, Vitals

log = logging.getLogger(__name__)
BAD_OBSERVATION = "an observation that is not finite or not in its space"


class EnvPool:
    """A worker's env instances, one per slot. Builds them, replaces those that fail, and closes them."""

    def __init__(self, setup: EnvSetup, first: int, rng: np.random.Generator, vitals: Vitals) -> None:
        self.setup, self.vitals = setup, vitals
        self.first = first  # the number of the first env among those of its host
        self.instances: list[EnvInstance] = []
        self.may_rebuild = True
        self._rng = rng

    @property
    def count(self) -> int:
        """Of envs. One vectorised instance holds several."""
        first = self.instances[0]
        return int(first.env.num_envs) if first.vectorized else len(self.instances)

    def build(self, count: int) -> None:
        for slot in range(count):
            self.vitals.enter(Phase.STARTING)
            self.instances.append(EnvInstance(self.setup, self.first + slot, count, self.draw_seed()))
            if self.instances[0].vectorized:
                return

    def draw_seed(self) -> int:
        return draw_seed(self._rng)

    def replace(self, slot: int, error: Exception) -> int:
        """Put a new instance in place of one that raised, and return the seed to reset it with.

        If that fails too, the exception ends the worker, and the supervisor starts another.
        """
        if self.setup.config.serial or isinstance(error, UsageError):
            raise error
        traceback = None if isinstance(error, ProgramEnded) else error
        log.error("env %d raised %r", self.first + slot, error, exc_info=traceback)
        count, vitals = self.count, self.vitals
        vitals.record_failure()
        vitals.enter(Phase.CLOSING)
        failed = self.instances.pop(slot)
        failed.destroy(alone=not (self.instances or self.setup.has_company))
        vitals.enter(Phase.WAITING)
        if vitals.stopping:
            raise Stop
        time.sleep(vitals.back_off)
        vitals.enter(Phase.STARTING)
        seed = self.draw_seed()
        self.instances.insert(slot, EnvInstance(self.setup, self.first + slot, count, seed))
        return seed

    def find_unusable(self, bad_observations: list[int], record: StepRecord) -> list[int]:
        """The envs that gave nonsense in this step."""
        # What an env shows as it terminates is never used, so it may be anything.
        causes = {i: BAD_OBSERVATION for i in bad_observations if record.ends[i] != End.TERMINATED}
        rewards = record.rewards.tolist()
        if not sum(map(abs, rewards)) < MAX_REWARD:  # written so that NaN counts as too large
            causes |= {i: f"a reward of {r}" for i, r in enumerate(rewards) if not abs(r) < MAX_REWARD}
        for i, cause in causes.items():
            log.error("env %d gave %s, so its episode has failed", self.first + i, cause)
            self.vitals.record_failure()
        return list(causes)

    def is_due_for_rebuild(self, episodes: int) -> bool:
        """For `--rebuild-every`. Only the end of this process frees all that a simulator has leaked."""
        config = self.setup.config
        if not config.rebuild_every or config.serial or self.setup.role != "training":
            return False
        return self.may_rebuild and episodes >= config.rebuild_every * self.count

    def close(self) -> None:
        """Every instance gets its turn, and its own time limit, even if a stop interrupts an earlier one."""
        with ExitStack() as stack:
            stack.callback(self.vitals.enter, Phase.WAITING)
            if self.setup.config.serial:  # this is the caller's own process, and an env may have moved it
                stack.callback(os.chdir, self.setup.folder)
            for instance in self.instances:
                stack.callback(instance.close)
                stack.callback(self.vitals.enter, Phase.CLOSING)
