"""The first phase of a taught run: the teacher plays, and the policy imitates."""

import dataclasses
import logging
from abc import abstractmethod
from pathlib import Path

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learner.interface import OF_THIS_RUN, Job, Learner, LearnerState, Update
from a3c.learner.teaching.demonstrations import open_demonstrations
from a3c.learner.teaching.imitation import Imitation
from a3c.learner.teaching.teachers_turn import TeachersTurn
from a3c.learner.teaching.units import warn_if_far_apart
from a3c.learning.losses import Stats
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import merge
from a3c.storage.archive import DEMONSTRATIONS_FILE
from a3c.transport.shared_memory import SharedModel

log = logging.getLogger(__name__)
PREFIX = f"{OF_THIS_RUN}teaching/"  # of its own arrays, among those of the algorithm in a checkpoint


class TaughtLearner(Learner):
    """Holds the algorithm's own `Learner` back until the policy has imitated. A subclass then eases it in."""

    usual_teacher_steps: int

    def __init__(self, config: Config, policy: NetworkPolicy, inner: Learner, live: SharedModel) -> None:
        self._config, self._policy, self._inner, self._live = config, policy, inner, live
        self._rng = np.random.default_rng([config.seed or 0, 5])
        self._turn = TeachersTurn(config, self.usual_teacher_steps)
        self._saved: Arrays = {}  # what checkpoints keep of this class, and of a subclass
        self._is_imitating = self._has_new_steps = False
        self._to_compare: Rollout | None = None  # steps of --demos, until the policy has played some

    @abstractmethod
    def guided(self, gradient: Array, lr: float) -> tuple[Array, float]:
        """What the policy's optimiser is to follow and how fast, in place of what the algorithm says."""

    @abstractmethod
    def _observe_own(self, batch: Rollout) -> None:
        """Takes the steps that the policy played. There may be none."""

    def _before_imitation(self, typical: Rollout) -> None:
        """Gets a sample of the demonstrations."""

    def _after_imitation(self) -> None:
        """Called in the job, while the policy is as the imitation left it."""

    def _own_update(self, steps: int, seconds: float) -> Job:
        return self._inner.next_update(steps, seconds)

    @property
    def batch_steps(self) -> int:  # type: ignore[override]
        return 1 if self.awaits_imitation() else self._inner.batch_steps

    @property
    def keeps_batches(self) -> bool:  # type: ignore[override]
        return self.awaits_imitation() or self._inner.keeps_batches

    def awaits_imitation(self) -> bool:
        return "imitated_at" not in self._saved

    def wants_data(self) -> bool:
        if self.awaits_imitation():
            return self._needs_teacher()
        return self._inner.wants_data()

    def observe(self, batch: Rollout) -> None:
        """The teacher's last rollouts may come after the imitation, in a batch with the policy's first."""
        if batch.by_teacher.any():
            self._demonstrations.add_if_room(shown := _only(batch, batch.by_teacher))
            self._turn.note(shown)
            batch = _only(batch, ~batch.by_teacher)
        if self.awaits_imitation():
            self._has_new_steps = True
            return
        if self._to_compare and batch.steps:
            warn_if_far_apart(self._to_compare, batch, self._policy.spaces)
            self._to_compare = None
        self._observe_own(batch)

    def ready(self) -> bool:
        if self.awaits_imitation():
            return self._has_new_steps or not self._needs_teacher()
        return self._inner.ready()

    def next_update(self, steps: int, seconds: float) -> Job:
        if not self.awaits_imitation():
            return self._own_update(steps, seconds)
        self._has_new_steps = False
        if self._needs_teacher():
            return lambda: None  # under --sync, actors wait for a job after each batch
        self._is_imitating = True
        typical = self._demonstrations.typical(self._rng)
        self._before_imitation(typical)
        self._to_compare = typical if self._config.demos else None
        return lambda: self._imitate(typical, steps)

    def state(self) -> LearnerState:
        state = self._inner.state()
        state.arrays.update({PREFIX + name: array.copy() for name, array in self._saved.items()})
        return state

    def restore(self, state: LearnerState | None, directory: Path) -> None:
        config, arrays = self._config, state.arrays if state else {}
        self._saved = {name.removeprefix(PREFIX): x for name, x in arrays.items() if name.startswith(PREFIX)}
        others = {name: x for name, x in arrays.items() if not name.startswith(PREFIX)}
        self._inner.restore(state and state._replace(arrays=others), directory)
        path = directory / DEMONSTRATIONS_FILE
        self._demonstrations = open_demonstrations(path, config, self._policy.spaces, self._turn.most_steps)
        self._imitation = Imitation(config, self._policy, self._demonstrations)
        if not (self._demonstrations.held or self.awaits_imitation()):
            log.warning("the teacher's steps are missing from %s, so the run goes on without them", path)

    def start_from(self, state: LearnerState) -> None:
        self._inner.start_from(state)

    def begin_stage(self) -> None:
        if self.awaits_imitation():
            log.warning("a stage has ended while the teacher was playing, so the policy never played it")
        self._inner.begin_stage()

    def warm_up_left(self) -> int:
        if self.awaits_imitation() and self._needs_teacher():
            return max(1, self._turn.usual_steps - self._live.steps.total)
        return self._inner.warm_up_left()

    def report(self) -> Stats:
        return self._inner.report() | {"demonstration_steps": self._demonstrations.held}

    def actor_values(self) -> dict[str, float]:
        if self.awaits_imitation():
            return {"teacher": float(bool(self._config.teacher))}
        return self._inner.actor_values()

    def idle(self) -> None:
        self._inner.idle()

    def close(self) -> None:
        if self.awaits_imitation():
            log.info("The policy is untrained: the run ended while the teacher was still playing")
        self._inner.close()

    def _steps_since_imitation(self) -> int:
        return self._live.steps.total - int(self._saved["imitated_at"][0])

    def _needs_teacher(self) -> bool:
        if self._is_imitating or not self._config.teacher:
            return False
        return not (self._demonstrations.held and self._turn.is_over(self._live))

    def _imitate(self, typical: Rollout, steps: int) -> Update:
        normalizer, before = self._policy.normalizer, self._policy.network.parameters.copy()
        moments = normalizer.measure(typical)
        normalizer.load(merge(normalizer.statistics, moments))
        self._imitation.fit()
        self._after_imitation()
        self._saved["imitated_at"] = np.array([steps])
        log.info("The policy has imitated %s demonstrated steps", f"{self._demonstrations.held:,}")
        stats = {"imitation_error": self._imitation.error}
        return Update(self._policy.network.parameters - before, stats, moments)


def _only(batch: Rollout, envs: Array) -> Rollout:
    """The other envs stay in it, with no steps."""
    valid = batch.valid & envs
    return dataclasses.replace(batch, valid=valid, terminated=batch.terminated & valid)
