"""An A3C actor: it learns from its own rollouts, and adds its deltas to the shared model without a lock."""

import logging
import os
import time

import numpy as np

from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.errors import NonFinite
from a3c.learning.gae import gae
from a3c.learning.losses import Stats, actor_critic_gradient, evaluate_rollout
from a3c.policies.normalize import merge
from a3c.transport import protocol
from a3c.transport.shared_memory import SharedModel
from a3c.workers.acting.collector import Collector
from a3c.workers.transport.actor_socket import ActorSocket
from a3c.workers.vitals import Phase

log = logging.getLogger(__name__)
REPORT_SECONDS = 0.5


class A3CActor:
    """Copies the shared weights, collects a rollout, and adds its gradient step back to them."""

    def __init__(
        self, config: Config, collector: Collector, socket: ActorSocket, shared: SharedModel
    ) -> None:
        self._config, self._collector, self._shared = config, collector, shared
        self._optimizer = shared.optimizer()
        self._reporter = Reporter(collector, socket)
        self._published, self._worker = socket.published, socket.worker
        self._flips = 0

    def step(self, *, wait: bool = True) -> None:
        """One iteration of A3C (Mnih et al. 2016, algorithm S3)."""
        config, shared, policy = self._config, self._shared, self._collector.policy
        if not self._may_run(wait):
            return
        version = shared.version.total
        policy.network.load(shared.parameters)
        rollout = self._collector.collect()

        self._collector.vitals.enter(Phase.LEARNING)
        evaluated = evaluate_rollout(policy, rollout, config)
        advantages = gae(*evaluated.transitions, lam=config.gae_lambda)
        targets = evaluated.transitions.values + advantages
        gradient, stats = actor_critic_gradient(evaluated, targets, advantages, config)
        lr = config.learning_rate(shared.steps.total, shared.seconds)
        try:
            delta = self._optimizer.delta(gradient, lr, config.max_grad_norm)
        except NonFinite as error:
            self._reporter.dropped(error)
        else:
            self._reporter.updated(rollout, stats, lag=shared.version.total - version)
            shared.add(delta, self._worker)
        shared.steps.add(rollout.steps, self._worker)
        self._collector.vitals.record_rollout()

    def _may_run(self, wait: bool) -> bool:
        """Everything between two iterations: report, give way, and take new normaliser statistics."""
        self._collector.vitals.enter(Phase.WAITING)
        done = self._config.progress(self._shared.steps.total, 0.0) == 1
        self._reporter.send(now=done)
        if done or not self._published.lease:
            if wait:
                time.sleep(0.01)
            return False
        # With more actors than cores, being descheduled here, not in mid-rollout, keeps gradients fresh.
        os.sched_yield()
        self._collector.vitals.enter(Phase.INFERENCE)
        if self._published.flips != self._flips:
            self._flips = self._published.clone_into(self._collector.policy).flips
        return True


class Reporter:
    """Sums up what an actor did, for the learner, which owns normaliser, metrics and checkpoints."""

    def __init__(self, collector: Collector, socket: ActorSocket) -> None:
        self._collector, self._socket = collector, socket
        self._progress = self._blank()
        self._interval = self._due = 0.0

    def updated(self, rollout: Rollout, stats: Stats, lag: int) -> None:
        progress = self._progress
        progress.moments = merge(progress.moments, self._collector.policy.normalizer.measure(rollout))
        progress.stats = {name: progress.stats.get(name, 0.0) + value for name, value in stats.items()}
        progress.updates += 1
        progress.lag += max(lag, 0)  # a restarted learner sets the version back

    def dropped(self, error: NonFinite) -> None:
        log.error("%s; the update is dropped", error)
        self._progress.dropped += 1

    def send(self, *, now: bool) -> None:
        progress = self._progress
        if not (progress.updates or progress.dropped) or not (now or time.monotonic() >= self._due):
            return
        episodes = self._collector.take_episodes()
        progress.episodes, progress.episode_count = episodes[-protocol.MAX_EPISODES :], len(episodes)
        progress.lease = self._socket.published.lease
        self._socket.send(progress)
        self._progress = self._blank()
        # The first reports come quickly, because the normaliser starts from nothing.
        self._interval = min(2 * self._interval + 0.005, REPORT_SECONDS)
        self._due = time.monotonic() + self._interval

    def _blank(self) -> protocol.Progress:
        return protocol.Progress(
            0, self._socket.worker, np.zeros_like(self._collector.policy.normalizer.statistics)
        )
