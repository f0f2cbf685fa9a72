"""Relabels steps with goals that their episode went on to achieve. The learner has no env to do it with."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.goals import DESIRED, GOALS_PER_STEP, Relabels
from a3c.data.observations import unusable_rows
from a3c.data.rollout import Rollout
from a3c.errors import UsageError
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.acting.collector import Collector
from a3c.workers.envs.adapters.goal import Achievement, GoalAdapter
from a3c.workers.vitals import Phase, Vitals

log = logging.getLogger(__name__)
MAX_WAITING_STEPS = 1000  # a longer episode is relabelled in parts, since it may never end
MAX_WAITING_BYTES = 2**26  # of a worker's goals, so that they fit in one message even if they are images
FIRST_TRIES = 8  # if compute_reward fails at all of these, it is taken never to work


class SentStep(NamedTuple):
    """A step that has gone to the replay, and waits here to see what the rest of its episode achieves."""

    sequence: int
    time: int
    achievement: Achievement


class RelabelledStep(NamedTuple):
    """One row of `Relabels`."""

    sequence: int
    time: int
    goals: list[Array]
    rewards: tuple[float, ...]
    terminated: tuple[bool, ...]


class HindsightCollector(Collector):
    """Steps leave at once, as always. Their other goals follow with the rollout in which the episode ends."""

    _envs: GoalAdapter

    def __init__(
        self,
        config: Config,
        policy: NetworkPolicy,
        envs: GoalAdapter,
        rng: np.random.Generator,
        vitals: Vitals,
        path: Path | None = None,
    ) -> None:
        super().__init__(config, policy, envs, rng, vitals, path)
        self._goal_rng = rng.spawn(1)[0]
        self._waiting: list[list[SentStep]] = [[] for _ in range(envs.count)]
        step_bytes = GOALS_PER_STEP * envs.buffer.arrays[DESIRED].nbytes
        self._max_waiting = min(MAX_WAITING_STEPS, MAX_WAITING_BYTES // step_bytes)
        self._has_judged = self._has_warned = False
        self._failures = 0

    def collect(self, version: int = 0, max_age: float = math.inf) -> Rollout:
        rollout = super().collect(version, max_age)
        ends, sequences = rollout.ends, rollout.columns["sequence"].tolist()
        relabelled: list[RelabelledStep] = []
        own_steps = self._envs.take_achievements()  # those before them were taken by a worker that died
        for t, achievements in enumerate(own_steps, len(ends) - len(own_steps)):
            self.vitals.enter(Phase.SIMULATOR)
            for env, waiting in enumerate(self._waiting):
                if rollout.valid[t, env] and self._is_usable(achievements[env].goal):
                    self._check_reward(rollout, t, env, achievements[env])
                    waiting.append(SentStep(sequences[env], t, achievements[env]))
                if ends[t, env] or len(waiting) >= self._max_waiting:
                    relabelled += self._relabel(env, waiting)
                    waiting.clear()
        self.vitals.enter(Phase.INFERENCE)
        if relabelled:
            rollout.relabels.append(self._as_arrays(relabelled))
        return rollout

    def _relabel(self, env: int, steps: list[SentStep]) -> list[RelabelledStep]:
        """The paper's "future" strategy: each goal was achieved by the step itself, or by a later one."""
        relabelled = []
        for index, step in enumerate(steps):
            later = self._goal_rng.integers(index, len(steps), GOALS_PER_STEP)
            goals = [steps[other].achievement.goal for other in later]
            judged = [self._judge(env, step.achievement, goal) for goal in goals]
            rewards, terminated = zip(*judged, strict=True)
            if not any(map(math.isnan, rewards)):
                relabelled.append(RelabelledStep(step.sequence, step.time, goals, rewards, terminated))
        return relabelled

    def _judge(self, env: int, achievement: Achievement, goal: Array) -> tuple[float, bool]:
        """Where the env fails at this now and then, the reward is NaN, and the step gets no other goals."""
        try:
            judged = self._envs.judge(env, achievement, goal)
        except Exception as error:
            cause = f"compute_reward or compute_terminated failed, given one step: {error!r}"
            self._failures += 1
            if not self._has_judged and self._failures >= FIRST_TRIES:
                raise UsageError(cause) from error
            self._warn_once(f"{cause}; such steps keep only their own goal")
            return math.nan, False
        self._has_judged = True
        return judged

    def _is_usable(self, goal: Array) -> bool:
        """What an env shows as it terminates is not otherwise checked."""
        return not unusable_rows(self._envs.goal_leaf, goal[None])

    def _check_reward(self, rollout: Rollout, t: int, env: int, achievement: Achievement) -> None:
        paid = float(rollout.rewards[t, env])
        computed, _ = self._judge(env, achievement, rollout.observations[DESIRED][t, env])
        if not math.isclose(paid, computed, rel_tol=1e-3, abs_tol=1e-4):
            self._warn_once(
                f"a step paid {paid:g}, but compute_reward gives {computed:g} for it, so --hindsight teaches "
                "another reward than the env's. Does it ignore an argument, or does a wrapper change things?"
            )

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            log.warning("%s", message)
        self._has_warned = True

    def _as_arrays(self, steps: list[RelabelledStep]) -> Relabels:
        return Relabels(
            sequence=np.array([step.sequence for step in steps], np.int64),
            time=np.array([step.time for step in steps], np.int64),
            goals=np.array([step.goals for step in steps], self._envs.goal_leaf.dtype),
            rewards=np.array([step.rewards for step in steps], np.float32),
            terminated=np.array([step.terminated for step in steps], bool),
        )
