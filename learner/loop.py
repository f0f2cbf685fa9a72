"""The learner's loop: receive, batch, update, publish; and by the clock, report and save."""

import logging
import time
from collections.abc import Callable

from a3c.config.lookup import find_algorithm
from a3c.errors import NonFinite, RunFailed
from a3c.learner import events
from a3c.learner.guard import DivergenceGuard
from a3c.learner.intake.dispatch import Dispatcher
from a3c.learner.intake.hosts import HostRegistry
from a3c.learner.intake.server import Server
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.learner.updater import Updater, UpdateResult
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Counters
from a3c.transport.shared_memory import PublishedWeights

log = logging.getLogger(__name__)
HOGWILD_PUBLISH_SECONDS = 0.02  # its weights never stand still, so they go out on a timer


class LearnerLoop:
    def __init__(
        self,
        model: Model,
        server: Server,
        published: PublishedWeights | None,
        archive: CheckpointArchive,
        counters: Counters,
        emit: Callable[[events.Event], None],
    ) -> None:
        self._model, self._server, self._published = model, server, published
        self._config, self._live, self._archive, self._emit = model.config, model.live, archive, emit
        self._metrics, self._guard = Metrics(counters), DivergenceGuard()
        self._registry = HostRegistry(server, model, model.config.workers or 0)
        self.dispatcher = Dispatcher(server, model, self._registry, self._metrics, self._guard)
        self._actors_learn = find_algorithm(model.config.algo).actors_learn
        self._updater = Updater(model, server.wake)
        self._saved_at = self._reported_at = self._published_at = time.monotonic()
        self._origin = self._saved_at - self._live.seconds
        self._snapshot_steps = counters.steps
        self._publish()

    def tick(self, wait: float) -> events.Outcome | None:
        """One round. Returns why the run is over, once it is."""
        batcher = self.dispatcher.batcher
        for peer, message in self._server.receive(0 if batcher.ready and not self._updater.busy else wait):
            self.dispatcher.handle(peer, message)
        self._live.seconds = time.monotonic() - self._origin
        self._apply(self._updater.finished())
        self.dispatcher.fill_batch()
        if not self._updater.busy:
            self._snapshot_if_due()
            self._save_if_due()  # only between updates is the optimiser's state whole
            if outcome := self._outcome():
                return outcome
            self._model.rule.idle()
            self._start_update()
        self._run_timers()
        return None

    def finish(self, outcome: events.Outcome) -> None:
        self._apply(self._updater.finished(wait=True))
        for peer, message in self._server.receive(0.05 if self._actors_learn else 0):
            self.dispatcher.handle(peer, message)  # the actors' last reports
        self._report()
        try:
            self._save()
        except OSError as error:
            raise RunFailed(f"the last checkpoint could not be saved: {error}") from error
        if outcome != "stopped":
            self._snapshot()
        self._emit(events.Done(outcome))
        if outcome != "stopped":
            self._registry.announce_finished()

    def close(self) -> None:
        self._updater.close()
        self._model.rule.close()

    def save_before_failing(self) -> None:
        """Save what there is, on the way to failing."""
        self._updater.close()
        self._save_if_due(force=True)

    def _start_update(self) -> None:
        batch, self.dispatcher.batcher.ready = self.dispatcher.batcher.ready, None
        if batch is None:
            return
        version = self._live.version.total
        for pending in batch.rollouts:
            pending.record.lag = version - pending.delivery.version
        lr = self._config.learning_rate(self._live.steps.total - batch.rollout.steps, self._live.seconds)
        self._updater.start(batch, lr)
        self._apply(self._updater.finished())
        self.dispatcher.fill_batch()

    def _apply(self, finished: UpdateResult | None) -> None:
        if finished is None:
            return
        (batch, result, seconds), version = finished, self._live.version.total
        self._metrics.busy_seconds += seconds
        if isinstance(result, NonFinite):
            sources = sorted({f"{p.host.name} worker {p.delivery.worker}" for p in batch.rollouts})
            log.warning("%s; dropped a batch from %s", result, ", ".join(sources[:8]))
            self._metrics.dropped += len(batch.rollouts)
            self._guard.dropped()
        elif result:
            lag = version - sum(pending.delivery.version for pending in batch.rollouts) / len(batch.rollouts)
            self._model.apply(result)
            self._metrics.add_updates(result.stats | {"lag_mean": lag})
            self._guard.applied()
            if not self._actors_learn:
                self._publish()
        if self._config.sync:
            self.dispatcher.start_round(batch)

    def _publish(self) -> None:
        self._published_at = time.monotonic()
        if self._published:
            version, lease = self._live.version.total, self._registry.local.lease
            self._published.publish(self._live.parameters, self._model.statistics, version, lease)
        self._registry.offer_weights(to_all=self._config.sync)

    def _run_timers(self) -> None:
        now = time.monotonic()
        if not self._actors_learn:
            self._registry.offer_weights()  # to hosts that have caught up since the last update
        elif now - self._published_at >= HOGWILD_PUBLISH_SECONDS:
            self._publish()
        if now - self._reported_at >= self._config.report_every:
            self._report()
        self._registry.check_links(self._config.link_timeout)

    def _outcome(self) -> events.Outcome | None:
        config = self._config
        if self._metrics.reached(config.target_return):
            return "target"
        if config.time_limit and self._live.seconds >= config.time_limit:
            return "time"
        if config.steps and self._live.steps.total >= config.steps and not self.dispatcher.batcher.ready:
            return "steps"
        return None

    def _report(self) -> None:
        self._reported_at = time.monotonic()
        steps, seconds, hosts = self._live.steps.total, self._live.seconds, self._registry.hosts
        metrics = {"steps": steps, "seconds": seconds, **self._metrics.report(steps)} | {
            "workers": sum(len(host.workers) for host in hosts),
            "updates": self._live.version.total,
            "learning_rate": self._config.learning_rate(steps, seconds),
            "progress": self._config.progress(steps, seconds),
            "bad_messages": self._server.bad_messages,
        }
        self._emit(events.Report(metrics, [events.HostReport(h.name, h.workers, h.health) for h in hosts]))

    def _snapshot_if_due(self) -> None:
        every = self._config.eval_every
        if every and self._live.steps.total // every > self._snapshot_steps // every:
            self._snapshot()

    def _save_if_due(self, *, force: bool = False) -> None:
        if force or time.monotonic() - self._saved_at >= self._config.checkpoint_every:
            try:
                self._save()
            except OSError as error:  # the disk may have room again before the run ends
                log.warning("a checkpoint could not be saved, and training goes on: %s", error)

    def _save(self) -> None:
        try:
            path = self._archive.add(self._model.checkpoint(self._metrics.counters()))
        finally:
            self._saved_at = time.monotonic()
        log.debug("saved %s", path.name)

    def _snapshot(self) -> None:
        if self._config.eval_every and self._live.steps.total > self._snapshot_steps:
            self._snapshot_steps = self._live.steps.total
            self._emit(events.Snapshot(self._model.checkpoint(self._metrics.counters())))
