"""After the imitation, for an algorithm with a replay."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.rollout import Rollout
from a3c.learner.interface import LearnerState
from a3c.learner.replay.guide import Draw, Guide
from a3c.learner.replay.learner import ReplayLearner
from a3c.learner.replay.store import ReplayStore, Transitions
from a3c.learner.teaching.learner import TaughtLearner
from a3c.policies.heads import QHead
from a3c.policies.network_policy import NetworkPolicy

WARM_UP_UPDATES = RAMP_UPDATES = 1000
LEAST_SHARE, LARGEST_SHARE = 0.05, 0.5  # of a minibatch that is drawn from the demonstrations
FIRST_RADIUS = 0.15  # in half-widths of the action range
DOUBLINGS = 8  # after these, the policy is free
# Until then, the policy and the critics learn at this share of the usual rate. At the full rate, the
# policy swings from update to update, and at times falls far below its teacher.
RATE_SHARE = 0.3


class Caution(NamedTuple):
    """How slowly the policy is let go."""

    doubling_steps: int  # of the radius
    window: int  # the rewards in a target


# Where a mistake can end the episode, the critics must hear of it early, and before the policy has gone far.
CAREFUL, BOLD = Caution(2000, 8), Caution(1000, 3)


class TaughtReplay(TaughtLearner, Guide):
    """Keeps the demonstrations in the batches, and the policy near its clone of them while the critics learn.

    Young critics overrate actions that they have not seen, and a free policy would run to those. So it first
    stays as it is, and may then move away from the clone by a radius that grows.
    """

    usual_teacher_steps = 1500
    _inner: ReplayLearner

    def restore(self, state: LearnerState | None, directory: Path) -> None:
        super().restore(state, directory)
        self._inner.guide = self
        self._draws = np.random.default_rng([self._config.seed or 0, 6])

    def guided(self, gradient: Array, lr: float) -> tuple[Array, float]:
        if self._is_free or not self._demonstrations.held:
            return gradient, lr
        if isinstance(self._policy.head, QHead):  # the policy is its own critic
            return gradient + np.float32(1 / self._growth) * self._imitation.gradient(), lr
        if (released := self._inner.updates - WARM_UP_UPDATES) <= 0:
            # Standing still would not do, since the normaliser's statistics go on changing what it sees.
            return self._imitation.gradient(), lr
        # Adam is used to the imitation's tiny gradients, and would at first overshoot with the critics'.
        return gradient, RATE_SHARE * lr * min(1.0, released / RAMP_UPDATES)

    def critics_rate(self, usual: float) -> float:
        return usual if self._is_free else RATE_SHARE * usual

    def first_updates(self) -> int:
        return max(0, WARM_UP_UPDATES - self._inner.updates)

    def window(self, usual: int) -> int:
        """While the policy changes slowly, old steps are much like its own, so a long window does no harm."""
        if self._inner.settings.hindsight or self._is_free:
            return usual
        return max(usual, self._caution.window)

    def draw(self, own: ReplayStore, count: int, draw: Draw) -> Transitions:
        drawn, shown = draw(own, count), self._demonstrations
        share = np.clip(shown.held / (shown.held + own.held), LEAST_SHARE, LARGEST_SHARE)
        if shown.held and len(rows := np.flatnonzero(self._draws.random(count) < share)):
            drawn.replace_rows(rows, draw(shown, len(rows)))
        return drawn

    def action_gradient(self, observations: Arrays, actions: Array, gradient: Array) -> Array:
        """Adds a pull to the clone, which at the radius is as strong as the critics' typical gradient."""
        if self._is_free:
            return gradient
        cloned = self._clone.step(observations, None, None).actions
        strength = np.sqrt(np.mean(gradient**2)) / (FIRST_RADIUS * self._growth)
        return np.asarray(gradient - np.float32(strength) * (actions - cloned))

    @property
    def _caution(self) -> Caution:
        return CAREFUL if self._inner.has_terminated else BOLD

    @property
    def _is_free(self) -> bool:
        return self._steps_since_imitation() >= DOUBLINGS * self._caution.doubling_steps

    @property
    def _growth(self) -> float:
        return float(2 ** (self._steps_since_imitation() / self._caution.doubling_steps))

    @functools.cached_property
    def _clone(self) -> NetworkPolicy:
        """The policy as the imitation left it."""
        clone = NetworkPolicy(self._config, self._policy.spaces, self._config.device)
        clone.network.load(self._saved["clone"])
        clone.normalizer.load(self._saved["clone_statistics"])
        return clone

    def _before_imitation(self, typical: Rollout) -> None:
        self._inner.take_scale_from(typical)

    def _after_imitation(self) -> None:
        self._saved["clone"] = self._policy.network.parameters.copy()
        self._saved["clone_statistics"] = self._policy.normalizer.statistics.copy()

    def _observe_own(self, batch: Rollout) -> None:
        if batch.steps or self._config.sync:  # under --sync, actors wait for an update after each batch
            self._inner.observe(batch)
