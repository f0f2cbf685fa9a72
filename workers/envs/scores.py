"""The scores of episodes as the env gives them, whatever learning later does to its rewards."""

import math
import numbers
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Episode
from a3c.journal.file import Journal
from a3c.journal.step import MAX_REWARD
from a3c.transport.protocol import MAX_INFO_KEYS
from a3c.workers.vitals import Vitals


class EpisodeScores:
    """Adds up the episode that each env is in. Envs step together, so one clock gives every length."""

    def __init__(self, count: int, vitals: Vitals) -> None:
        self.finished = 0
        self._totals = np.zeros(count)  # NaN for an episode that has failed
        self._cells = self._totals.data.cast("B").cast("d")  # quicker to reach one at a time
        self._clock = 0
        self._began = [0] * count
        self._lives = [-math.inf] * count
        self._ended: list[Episode] = []
        self._journal: Journal | None = None
        self._vitals = vitals

    def record_in(self, journal: Journal) -> None:
        """Also takes over the episodes that an earlier worker left there."""
        self._journal, self._ended = journal, journal.episodes()

    def add(self, rewards: Array) -> None:
        self._totals += rewards
        self._clock += 1

    def add_alone(self, reward: float) -> None:
        """`add` for a lone env, without the cost of making an array."""
        self._cells[0] += reward
        self._clock += 1

    def begin(self, env: int, lives: float = -math.inf) -> None:
        self._cells[env], self._began[env], self._lives[env] = 0.0, self._clock, lives

    def finish(self, env: int, info: dict[str, Any]) -> None:
        if not math.isnan(self._cells[env]):
            self.finished += 1
            self._add(Episode(self._cells[env], self._clock - self._began[env], _numbers(info)))

    def fail(self, env: int) -> None:
        """The episode has no true score. In a vector env it goes on, and is not reported when it ends."""
        if not math.isnan(self._cells[env]):
            self._vitals.lost_episodes += 1
            self._add(Episode(0.0, 1, failed=True))
        self._cells[env] = math.nan

    def leave_out_open_episodes(self) -> None:
        """For when another player takes over, since their scores would be neither's."""
        for env, began in enumerate(self._began):
            if began < self._clock:
                self._cells[env] = math.nan

    def lost_life(self, env: int, lives: float) -> bool:
        before, self._lives[env] = self._lives[env], lives
        return lives < before

    def take_ended(self) -> list[Episode]:
        ended, self._ended = self._ended, []
        if self._journal:
            self._journal.header.episodes = 0
        return ended

    def _add(self, episode: Episode) -> None:
        self._ended.append(episode)
        if self._journal:
            self._journal.add_episode(self._journal.labelled(episode))


def _numbers(info: dict[str, Any]) -> dict[str, float]:
    found = {
        str(key)[:64]: float(item) for key, item in info.items() if isinstance(item, numbers.Real | np.bool_)
    }
    return dict([(key, item) for key, item in found.items() if abs(item) < MAX_REWARD][:MAX_INFO_KEYS])
