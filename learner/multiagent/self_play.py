"""The learner's side of self-play. For an actor's, see a3c/multiagent/self_play.py."""

import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.learner.interface import Job, LearnerState
from a3c.learner.multiagent.learner import JointLearner
from a3c.learner.multiagent.pool import Pool, Version
from a3c.learning.losses import Stats
from a3c.multiagent.joint import outcomes, side_flags
from a3c.multiagent.policy import JointPolicy
from a3c.multiagent.self_play import OPPONENT
from a3c.storage.saved_batch import under
from a3c.transport.shared_memory import SharedModel

POOL = "pool/"
STEPS_PER_OPPONENT = 256  # at least, since each opponent in an actor's envs needs a forward pass of its own


class SelfPlayLearner(JointLearner):
    """Keeps the pool, and chooses the version that goes out with the weights."""

    def __init__(
        self, config: Config, policy: JointPolicy, live: SharedModel, live_statistics: Callable[[], Array]
    ) -> None:
        super().__init__(config, policy)
        self._live, self._live_statistics, self._pool = live, live_statistics, Pool()
        self._sides = side_flags(policy.spaces)
        self._rng = np.random.default_rng([config.seed or 0, 7])
        self._drawn_at = 0

    def restore(self, state: LearnerState | None, directory: Path) -> None:
        super().restore(state, directory)
        if state:
            self._pool.restore(under(POOL, state.arrays))
        else:
            self._add_version(0)
        self.opponent: Version = self._pool.draw(self._rng)

    def next_update(self, steps: int, seconds: float) -> Job:
        if self._live.version.total and self._pool.is_due(steps):
            self._add_version(steps)
        if steps - self._drawn_at >= STEPS_PER_OPPONENT:
            self.opponent, self._drawn_at = self._pool.draw(self._rng), steps
        return super().next_update(steps, seconds)

    def state(self) -> LearnerState:
        state = super().state()
        state.arrays.update({POOL + name: array for name, array in self._pool.arrays().items()})
        return state

    def report(self) -> Stats:
        return super().report() | {"rating": self._pool.rating, "pool_size": len(self._pool.versions)}

    def actor_values(self) -> dict[str, float]:
        return {OPPONENT: float(self.opponent.number)}

    def _add_version(self, steps: int) -> None:
        self._pool.add(steps, self._live.parameters, self._live_statistics())

    def _note_episode(self, status: Array, players: Array) -> None:
        super()._note_episode(status, players)
        if results := outcomes(status, players == 0, self._sides):
            self._pool.note_game(int(players.max()), statistics.fmean(results))
