"""A3C's update. Each actor makes it from its own rollouts, and adds it to shared weights without a lock."""

import os
import time

from a3c.config.settings import Config
from a3c.errors import NonFinite
from a3c.learning.failures import FailedSteps
from a3c.learning.gae import gae
from a3c.learning.losses import actor_critic_gradient, evaluate_rollout
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import COUNT
from a3c.transport.shared_memory import SharedModel
from a3c.workers.acting.a3c_reporter import Reporter
from a3c.workers.acting.variants import AnyCollector
from a3c.workers.transport.actor_socket import ActorSocket
from a3c.workers.vitals import Phase


class A3CActor:
    """Copies the shared weights, collects a rollout, and adds its gradient step back to them."""

    def __init__(
        self, config: Config, collector: AnyCollector, socket: ActorSocket, shared: SharedModel
    ) -> None:
        self._config, self._collector, self._shared = config, collector, shared
        assert isinstance(collector.policy, NetworkPolicy), "A3C refuses several agents"
        self._policy, self._optimizer = collector.policy, shared.optimizer()
        self._reporter = Reporter(collector, self._policy.normalizer, socket)
        self._published, self._worker = socket.published, socket.worker
        self._publications = 0
        self._failed_steps = FailedSteps(config)

    def step(self, *, wait: bool = True) -> None:
        """One iteration of A3C (Mnih et al. 2016, algorithm S3)."""
        config, shared, policy = self._config, self._shared, self._policy
        if not self._may_run(wait):
            return
        version = shared.version.total
        policy.network.load(shared.parameters)
        rollout = self._collector.collect(version)
        steps, rollout = rollout.steps, self._failed_steps.resolve(rollout, policy.normalizer)

        self._collector.vitals.enter(Phase.LEARNING)
        if config.popart_tasks and not policy.normalizer.statistics[COUNT].all():
            # Until the learner has measured a task, its rewards would be unscaled, and drown the others'.
            policy.normalizer.load_if_empty(policy.normalizer.measure(rollout))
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
        self._collector.forget()
        shared.steps.add(steps, self._worker)
        self._collector.vitals.record_rollout()
        if self._collector.vitals.is_rebuilding:
            self._reporter.send(now=True)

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
        if self._published.publications != self._publications:
            self._publications = self._published.clone_into(self._policy).publications
        return True
