"""What every adapter offers: a step for all envs, after which each is ready for its next."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.data.actions import ActionDecoder
from a3c.data.masks import mask_is_late
from a3c.data.observations import ObservationBuffer
from a3c.journal.file import Journal
from a3c.journal.step import End, StepRecord
from a3c.workers.envs.recovery import EnvPool
from a3c.workers.envs.scores import EpisodeScores
from a3c.workers.vitals import Phase

log = logging.getLogger(__name__)


class EnvAdapter(ABC):
    """Steps envs. It leaves their failures to `pool`, and their episodes' scores to `scores`."""

    def __init__(self, pool: EnvPool) -> None:
        self.pool, self.count, self._vitals = pool, pool.count, pool.vitals
        self.scores = EpisodeScores(self.count, pool.vitals)
        self.is_spent = False  # the envs are to be rebuilt, and take no more steps
        self._has_warned_of_mask = False
        self.on_info: Callable[[dict[str, Any]], None] | None = None  # gets the first env's, in each step
        self._counts_lives = pool.setup.config.life_loss and pool.setup.role == "training"
        # Only a reset shows whether the env gives masks, so the spaces are known only after the first.
        observation, info = pool.instances[0].reset(pool.draw_seed())
        self.spaces = pool.instances[0].spaces(info)
        self._write_to(StepRecord(np.zeros((), StepRecord.dtype(self.spaces, self.count))))
        self.decoder = ActionDecoder(self.spaces)
        self._begin(0, observation, info)
        for slot in range(1, len(pool.instances)):
            self.restart(slot, pool.draw_seed())
        self._vitals.open_episodes = self.count

    @abstractmethod
    def step(self, actions: Array) -> list[int]:
        """Puts the results in `record`, and returns the envs that have an end there.

        The observation after an end is a new episode's first. The caller must clear the ends.
        """

    @abstractmethod
    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        """Take the result of resetting an instance."""

    def record_in(self, journal: Journal) -> None:
        """From now on, results outlive this process."""
        for name, array in self.record.observations.items():
            journal.step.observations[name][:] = array
        journal.step.ends.fill(End.NONE)
        journal.step.stepped.value = 0
        journal.header.steps_together = self.pool.instances[0].vectorized
        self._write_to(journal.step)
        self.scores.record_in(journal)

    def restart(self, slot: int, seed: int | None = None) -> None:
        self._begin(slot, *self.pool.instances[slot].reset(seed))
        self._vitals.ticks += 1

    def render(self) -> Any:
        """The first env's frame, or None if it draws none."""
        instance = self.pool.instances[0]
        frame = instance.env.render() if instance.env.render_mode == "rgb_array" else None
        return frame[0] if frame is not None and instance.vectorized else frame

    def _warn_of_late_mask(self, step_info: dict[str, Any]) -> None:
        if not self._has_warned_of_mask and (warning := mask_is_late(self.spaces, step_info)):
            self._has_warned_of_mask = True
            log.warning("%s", warning)

    def _recover(self, slot: int, error: Exception) -> None:
        self.restart(slot, self.pool.replace(slot, error))
        self._vitals.enter(Phase.SIMULATOR)

    def _write_to(self, record: StepRecord) -> None:
        self.record, self.buffer = record, ObservationBuffer(self.spaces, self.count, record.observations)
        self._rewards = record.rewards.data.cast("B").cast("d")  # quicker to reach one at a time

    def _fail(self, env: int) -> None:
        self._rewards[env] = 0.0
        self.record.end(env, End.FAILED)
        self.scores.fail(env)
