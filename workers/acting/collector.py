"""The collector: n steps of a worker's envs, with one forward pass per step for all of them."""

import logging
import math
import time
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.masks import NOTHING_LEGAL, leaves_nothing_legal
from a3c.data.rollout import Episode, Rollout
from a3c.data.spaces import MASK
from a3c.journal.file import Journal, JournalShape
from a3c.journal.reading import Reading, read
from a3c.multiagent.choosing import ActorPolicy
from a3c.policies.distributions import NoisePool
from a3c.workers.acting.teacher import Teacher
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.vitals import Phase, Vitals

log = logging.getLogger(__name__)


class Collector:
    """Plays a policy in a worker's envs, and records what happens as rollouts. Episodes go on across them.

    If the journal at `path` holds steps of a worker that died, the first rollout goes on from them.
    """

    def __init__(
        self,
        config: Config,
        policy: ActorPolicy,
        envs: EnvAdapter,
        rng: np.random.Generator,
        vitals: Vitals,
        path: Path | None = None,
    ) -> None:
        self.policy, self.vitals = policy, vitals
        self._config, self._envs, self._rng = config, envs, NoisePool(rng)
        self._state: Array = np.zeros((envs.count, policy.network.state_size), np.float32)
        # Goes up by 1 with each rollout, from a random start. It tells the learner which follows which.
        # It is not seeded, since the learner passes over a rollout with a sequence that it has had.
        self._sequence = np.random.default_rng().integers(2**62, size=envs.count)
        self._running_return: Array = np.zeros(envs.count, np.float32)
        sizes = config.rollout, envs.count, policy.head.outputs.size, policy.network.state_size
        self._journal = Journal.open_or_create(path, JournalShape(policy.spaces, *sizes))
        self._journal.header.first_env = envs.pool.first
        self._is_inherited = self._journal.header.length > 0
        self._teacher = Teacher(config.teacher, policy.spaces) if config.teacher else None
        envs.record_in(self._journal)

    @property
    def version(self) -> int:
        """Of the weights that began the latest rollout."""
        return int(self._journal.header.version)

    @property
    def has_inherited_all(self) -> bool:
        """Whether its next rollout is one that an earlier worker finished."""
        return self._is_inherited and bool(self._journal.header.is_sealed)

    def allow_rebuild(self, is_allowed: bool) -> None:
        self._envs.pool.may_rebuild = is_allowed

    def collect(self, version: int = 0, max_age: float = math.inf) -> Rollout:
        """It ends early with the first step that finishes `max_age` seconds after its start."""
        journal, header = self._journal, self._journal.header
        if not self._is_inherited:
            self._begin(version)
        self._is_inherited = False
        was_sealed = header.is_sealed
        if not was_sealed:
            self._play(header.began + max_age)
            self._seal()
        reading = read(journal, self.policy.head, self._config)
        if not was_sealed:  # otherwise all of it is another worker's, whose episodes do not go on here
            self._go_on_from(reading)
        return reading.rollout

    def forget(self) -> None:
        """The latest rollout has been learned from, so nobody may take it from the journal again."""
        self._journal.clear()

    def take_episodes(self) -> list[Episode]:
        return self._envs.scores.take_ended()

    def _begin(self, version: int) -> None:
        journal = self._journal
        journal.clear()
        journal.sequence[:] = self._sequence
        self._sequence += 1
        journal.state[:], journal.running_return[:] = self._state, self._running_return
        header, setup = journal.header, self._envs.pool.setup
        header.version, header.began = version, time.monotonic()
        header.stage, header.task = setup.stage, setup.task
        by_teacher = bool(self.policy.head.actor_values.get("teacher"))
        if by_teacher != header.by_teacher:
            self._envs.scores.leave_out_open_episodes()
        header.by_teacher = by_teacher

    def _play(self, deadline: float) -> None:
        policy, journal, enter = self.policy, self._journal, self.vitals.enter
        current, header = journal.step.observations, journal.header
        teacher = self._teacher if header.by_teacher else None
        for t in range(header.length, self._config.rollout):
            enter(Phase.INFERENCE)
            for name, array in current.items():
                journal.observations[name][t] = array
            actions, journal.outputs[t], state = policy.step(current, self._state, self._rng)
            if state is not None:
                self._state = state
            enter(Phase.SIMULATOR)
            if teacher:  # within the simulator's phase, so that --env-timeout covers it
                actions = teacher.step(current, None, None).actions
            journal.actions[t] = actions
            header.acted = t + 1
            ended = self._envs.step(actions)
            journal.finish_step(has_ends=bool(ended))
            if ended and self._state.size:
                self._state[ended] = 0
            if teacher:
                teacher.reset(ended)
            if time.monotonic() > deadline or self._envs.is_spent:
                break
        enter(Phase.INFERENCE)

    def _seal(self) -> None:
        if self._envs.is_spent:
            self._journal.interrupt(env_failed=False)
            self._journal.header.is_sealed = self.vitals.is_rebuilding = True
        else:
            self._journal.seal()

    def _go_on_from(self, reading: Reading) -> None:
        header = self._journal.header
        header.usual_reward, header.recent_outliers = reading.history
        self._running_return = reading.running_return
        masks = reading.rollout.observations.get(MASK)
        if masks is not None and leaves_nothing_legal(self.policy.spaces, masks[:-1][reading.rollout.valid]):
            log.warning(NOTHING_LEGAL)
        if reading.outlier is not None:
            log.warning(
                "a reward of %g is an outlier, far beyond any before it. It does not set the scale of "
                "rewards unless such rewards keep coming",
                reading.outlier,
            )
