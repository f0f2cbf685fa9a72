"""The scores of episodes as the env gives them, whatever learning later does to its rewards."""

import math
import numbers
from typing import Any

import numpy as np

from a3c.data.rollout import Episode
from a3c.transport.protocol import MAX_INFO_KEYS
from a3c.workers.envs.recovery import MAX_REWARD
from a3c.workers.vitals import Vitals


class EpisodeScores:
    """Adds up the episode that each env is in. Envs step together, so one clock gives every length."""

    def __init__(self, count: int, vitals: Vitals) -> None:
        self._totals = np.zeros(count)  # NaN for an episode that was lost
        self._cells = self._totals.data.cast("B").cast("d")  # quicker to reach one at a time
        self._clock = 0
        self._began = [0] * count
        self._lives = [-math.inf] * count
        self._finished: list[Episode] = []
        self._vitals = vitals

    def add(self, rewards: list[float]) -> None:
        self._totals += rewards
        self._clock += 1

    def add_alone(self, reward: float) -> None:
        """`add` for a lone env, without the cost of making an array."""
        self._cells[0] += reward
        self._clock += 1

    def begin(self, env: int, lives: float = -math.inf) -> None:
        self._totals[env], self._began[env], self._lives[env] = 0.0, self._clock, lives

    def finish(self, env: int, info: dict[str, Any]) -> None:
        if not math.isnan(self._totals[env]):
            length = self._clock - self._began[env]
            self._finished.append(Episode(float(self._totals[env]), length, _numbers(info)))

    def lose(self, env: int) -> None:
        """The env failed, so the episode has no true score. It is counted as lost, and never reported."""
        if not math.isnan(self._totals[env]):
            self._vitals.lost_episodes += 1
        self._totals[env] = math.nan

    def lost_life(self, env: int, lives: float) -> bool:
        before, self._lives[env] = self._lives[env], lives
        return lives < before

    def take_finished(self) -> list[Episode]:
        finished, self._finished = self._finished, []
        return finished


def _numbers(info: dict[str, Any]) -> dict[str, float]:
    found = {
        str(key)[:64]: float(item) for key, item in info.items() if isinstance(item, numbers.Real | np.bool_)
    }
    return dict([(key, item) for key, item in found.items() if abs(item) < MAX_REWARD][:MAX_INFO_KEYS])
