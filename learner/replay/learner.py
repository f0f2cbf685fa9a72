"""What the replay algorithms share: they store each batch, and learn from all the steps that they hold."""

import functools
import logging
import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.lookup import own_settings
from a3c.config.replay import ReplaySettings
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.errors import UsageError
from a3c.learner.interface import OF_THIS_RUN, Job, Learner, LearnerState, Update
from a3c.learner.replay.file import ReplayFile, default_capacity
from a3c.learner.replay.guide import Guide
from a3c.learner.replay.hindsight import HindsightStore
from a3c.learner.replay.pace import Pace
from a3c.learner.replay.reward_scale import RewardScale
from a3c.learner.replay.sparse_columns import SparseColumns
from a3c.learner.replay.store import ReplayStore, Transitions
from a3c.learning.losses import Stats
from a3c.learning.optim import Optimizer
from a3c.networks.base import Network, Parameters
from a3c.policies.interface import take
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import merge
from a3c.storage.archive import REPLAY_FILE

log = logging.getLogger(__name__)
UPDATES_PER_JOB = 8  # the loop publishes after each job, which costs as much as part of an update
RATIO_REPORTS = 5
FADING = f"{OF_THIS_RUN}fading"
FIRST_MEASURED_STEPS = 8  # among fewer, an outlier could not be told from the rest


class Batch(NamedTuple):
    """Transitions as a rule takes them: with their rewards scaled, and their observations as inputs too."""

    observations: Arrays
    inputs: Arrays
    actions: Array
    rewards: Array  # [N, 1], as is `discounts`, to go with [N, Q] quantiles
    discounts: Array
    next_observations: Arrays
    next_inputs: Arrays

    def part(self, start: int, stop: int) -> "Batch":
        rows = slice(start, stop)
        return Batch._make(take(field, rows) for field in self)


class ReplayLearner(Learner):
    """Leaves to a subclass only the updates from what it draws, and the networks that it needs for them."""

    settings: ReplaySettings
    batch_steps = 1  # each rollout goes to the replay as it arrives
    keeps_batches = True

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        self.config, self.policy, self.optimizer = config, policy, optimizer
        self.settings = own_settings(config)
        self.rng = np.random.default_rng([config.seed or 0, 2])
        self.updates = 0
        self.has_terminated = False  # whether any episode has
        self.networks: dict[str, Parameters] = {}  # a subclass's own, which checkpoints keep
        self.arrays: Arrays = {}  # the same for its optimisers' state, and the like
        self.guide = Guide()
        self._draws = np.random.default_rng([config.seed or 0, 3])  # `rng` is for the job's thread
        self._pace = Pace(*self._band())
        self._is_trained = False
        self._reward_scale = RewardScale(config, policy.normalizer)
        self._sparse_columns = SparseColumns(policy.normalizer)
        self._new_moments: Array | None = None
        self._has_new_steps = False
        self._unmeasured: list[Rollout] = []
        self._steps_added = self._updates_begun = 0
        self._marks = deque([(0, 0)], RATIO_REPORTS)

    @abstractmethod
    def learn(self, batch: Batch, lr: float) -> Stats:
        """An update per `minibatch` rows, each counted in `updates`. They change `self.policy` in place."""

    def usual_window(self) -> int:
        """A second reward brings the news of a fall back sooner, but mixes in an older policy's action.

        Where nothing ends an episode that only does harm, and a third can trap a policy in a poor habit.
        """
        return 2 if self.has_terminated else 1

    def step(self, network: Parameters, optimizer: Optimizer, gradient: Array, lr: float) -> None:
        """With decoupled weight decay, as in AdamW."""
        delta = optimizer.delta(gradient, lr, self.config.max_grad_norm)
        delta -= (lr * self.settings.weight_decay * network.trainable) * network.parameters
        network.add(delta)

    def add_target_policy(self) -> Network:
        """A copy of the policy's network, for a subclass to move slowly towards it."""
        target = NetworkPolicy(self.config, self.policy.spaces, self.config.device).network
        target.load(self.policy.network.parameters)
        self.networks["target_policy"] = target
        return target

    def wants_data(self) -> bool:
        if self.config.sync:
            return not self.ready()
        return self._pace.may_step

    def observe(self, batch: Rollout) -> None:
        was_warming_up = self._warming_up
        self._store.add(batch)
        if not was_warming_up:
            self._pace.add_steps(batch.steps)
            self._steps_added += batch.steps
        elif not self._warming_up:
            self._pace.add_updates(self.guide.first_updates())
        self._note(batch)
        self._unmeasured.append(batch)
        if self._store.held >= FIRST_MEASURED_STEPS or not self._warming_up:
            self._measure(Rollout.join(self._unmeasured))
            self._unmeasured = []
        self._has_new_steps = True

    def take_scale_from(self, demonstrated: Rollout) -> None:
        """The policy is about to imitate these steps, so it needs no random ones."""
        self._note(demonstrated)
        self._is_trained = True

    def _note(self, batch: Rollout) -> None:
        self.has_terminated |= bool((batch.terminated & batch.valid).any())
        self._reward_scale.note(batch)

    def _measure(self, batch: Rollout) -> None:
        for rollout in self._store.for_statistics(batch):
            moments = self._sparse_columns.measure(rollout)
            self._new_moments = moments if self._new_moments is None else merge(self._new_moments, moments)

    def ready(self) -> bool:
        """A job with no update still hands moments to the normaliser, and under --sync actors wait for it."""
        return self._pace.may_update or self._has_new_steps

    def next_update(self, steps: int, seconds: float) -> Job:
        if self.config.progress(steps, 0.0) == 1:
            self._pace.allow_only_what_is_due()
        # Under --sync, how many updates go with each batch must not depend on when the next arrives.
        count = self._pace.take_updates(math.inf if self.config.sync else UPDATES_PER_JOB)
        self._updates_begun += count
        self._has_new_steps, moments = False, None
        # New statistics would change how a trained policy acts, while no update could make up for that.
        if count or not self._is_trained:
            moments, self._new_moments = self._new_moments, None
        drawn: Iterable[Transitions] = self._draw_in_groups(count)
        # Steps may be written while the job runs, so it must not read the replay. Under --sync none are,
        # and the job may be too long for all of its minibatches to fit in memory.
        if not self.config.sync:
            drawn = list(drawn)
        return functools.partial(self._run, drawn, self.config.learning_rate(steps, seconds), moments)

    def state(self) -> LearnerState:
        arrays = {name: network.parameters.copy() for name, network in self.networks.items()}
        arrays |= {name: array.copy() for name, array in self.arrays.items()}
        counters = self.updates, self.has_terminated, *self._reward_scale.largest_returns
        arrays["counters"] = np.array(counters, np.float64)
        if self.config.stages:
            arrays[FADING] = self._store.fading.copy()
        return LearnerState(self.optimizer.state.copy(), arrays)

    def restore(self, state: LearnerState | None, directory: Path) -> None:
        path = directory / REPLAY_FILE
        if state and not path.exists():
            log.warning("%s is missing, so the replay starts empty; the weights are kept", path)
        hindsight, tasks = self.settings.hindsight, bool(self.config.popart_tasks)
        file = ReplayFile(path, self.policy.spaces, self._capacity, hindsight=hindsight, tasks=tasks)
        self._store = HindsightStore(file) if hindsight else ReplayStore(file)
        if state:
            self.optimizer.state[:] = state.optimizer
            self.start_from(state)
            self._store.fading[:] = state.arrays.get(FADING, 0)
            self.updates = int(state.arrays["counters"][0])
            self._is_trained = self.updates > 0 or bool(self.config.init_from) or self.config.is_taught

    def start_from(self, state: LearnerState) -> None:
        """Fresh critics would soon undo a good policy, so they come along if they fit."""
        self._is_trained = True
        if _network_shapes(self.state()) != _network_shapes(state):
            log.warning("the saved critics do not fit this run, so they start afresh")
            if "target_policy" in self.networks:
                self.networks["target_policy"].load(self.policy.network.parameters)
            return
        for name, network in self.networks.items():
            network.load(state.arrays[name])
        for name, array in self.arrays.items():
            array[:] = state.arrays[name]
        _, has_terminated, *largest = state.arrays["counters"].tolist()
        self.has_terminated = bool(has_terminated)
        if len(largest) == len(self._reward_scale.largest_returns):
            self._reward_scale.largest_returns[:] = largest

    def begin_stage(self) -> None:
        self._store.begin_stage()

    def actor_values(self) -> dict[str, float]:
        return {"random": float(self._warming_up and not self._is_trained)}

    def warm_up_left(self) -> int:
        # A small replay could never hold the whole warm-up, as some rows hold only an observation.
        return max(0, max(1, min(self.settings.warm_up, self._capacity // 4)) - self._store.held)

    def report(self) -> Stats:
        updates, steps = self._marks[0]
        self._marks.append((self._updates_begun, self._steps_added))
        ratio = (self._updates_begun - updates) / max(1, self._steps_added - steps)
        return {"replay_steps": self._store.held, "replay_ratio": ratio, "gradient_steps": self.updates}

    def close(self) -> None:
        if not self._is_trained and not self.updates:
            log.info("The policy is untrained: the run ended within its --warm-up of random steps")

    @property
    def _warming_up(self) -> bool:
        return self.warm_up_left() > 0

    def _band(self) -> tuple[float, float]:
        settings = self.settings
        if settings.replay_ratio:
            return settings.replay_ratio, settings.replay_ratio
        if self.config.sync:
            return settings.min_replay_ratio, settings.min_replay_ratio
        return settings.min_replay_ratio, settings.max_replay_ratio

    @functools.cached_property
    def _capacity(self) -> int:
        settings = self.settings
        capacity = settings.replay_size or default_capacity(self.policy.spaces, hindsight=settings.hindsight)
        if capacity < (least := 4 * (self.config.rollout + 1)):
            raise UsageError(f"--replay-size must be at least {least}, to hold a few rollouts")
        return capacity

    def _draw_in_groups(self, minibatches: int) -> Iterator[Transitions]:
        """Several minibatches cost little more to draw and prepare than one."""
        for done in range(0, minibatches, UPDATES_PER_JOB):
            count = min(UPDATES_PER_JOB, minibatches - done) * self.settings.minibatch
            yield self.guide.draw(self._store, count, self._draw)

    def _draw(self, store: ReplayStore, count: int) -> Transitions:
        config, settings = self.config, self.settings
        return store.sample(
            count,
            self._draws,
            gamma=config.gamma,
            length=settings.n_step or self.guide.window(self.usual_window()),
            clip=config.clip_rewards,
        )

    def _run(self, drawn: Iterable[Transitions], lr: float, moments: Array | None) -> Update:
        normalizer, before = self.policy.normalizer, self.policy.network.parameters.copy()
        if moments is None:
            moments = np.zeros_like(normalizer.statistics)
        normalizer.load_if_empty(moments)
        stats: Stats = {}
        for transitions in drawn:
            stats |= self.learn(self._prepared(transitions), lr)
        return Update(self.policy.network.parameters - before, stats, moments)

    def _prepared(self, drawn: Transitions) -> Batch:
        normalizer = self.policy.normalizer
        return Batch(
            drawn.observations,
            normalizer.inputs(drawn.observations),
            drawn.actions,
            self._reward_scale.scaled(drawn.rewards, drawn.tasks)[:, None],
            drawn.discounts[:, None],
            drawn.next_observations,
            normalizer.inputs(drawn.next_observations),
        )


def _network_shapes(state: LearnerState) -> dict[str, tuple[int, ...]]:
    others = ("counters", OF_THIS_RUN)
    return {name: array.shape for name, array in state.arrays.items() if not name.startswith(others)}
