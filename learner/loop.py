"""The learner's loop: receive, batch, update, publish; and by the clock, report and save."""

import logging
import statistics
import time
from collections.abc import Callable

from a3c.config.lookup import find_algorithm
from a3c.errors import NonFinite, RunFailed
from a3c.learner import events
from a3c.learner.guard import DivergenceGuard
from a3c.learner.intake.batchers import AsyncBatcher, PendingRollout, SyncBatcher
from a3c.learner.intake.dispatch import Dispatcher
from a3c.learner.intake.hosts import HostRegistry
from a3c.learner.intake.server import Server
from a3c.learner.interface import Update
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.learner.output.heartbeat import Heartbeat
from a3c.learner.output.publisher import Publisher, TimedPublisher
from a3c.learner.output.saver import Saver
from a3c.learner.updater import Updater, UpdateResult
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint, Counters
from a3c.transport.shared_memory import PublishedWeights

log = logging.getLogger(__name__)
LAST_REPORT_SECONDS = 0.05


class LearnerLoop:
    """Drives a `Learner`: feeds it batches, runs its updates, publishes the weights, and ends the run."""

    def __init__(
        self,
        model: Model,
        server: Server,
        published: PublishedWeights | None,
        archive: CheckpointArchive,
        counters: Counters,
        emit: Callable[[events.Event], None],
        heartbeat: Heartbeat,
    ) -> None:
        self._model, self._server, self._emit = model, server, emit
        self._config, self._live, self._learner = model.config, model.live, model.learner
        self._actors_learn = find_algorithm(self._config.algo).actors_learn
        self._metrics, self._guard = Metrics(counters), DivergenceGuard()
        self._registry = HostRegistry(server, model, self._config.workers or 0)
        batcher = SyncBatcher if self._config.sync else AsyncBatcher
        self._batcher = batcher(model, server, self._registry, self._metrics)
        publisher = TimedPublisher if self._actors_learn else Publisher
        self._publisher = publisher(self._registry, published)
        self.dispatcher = Dispatcher(server, model, self._registry, self._batcher, self._metrics, self._guard)
        self._updater = Updater(model, server.wake)
        self._saver = Saver(archive, self._config.checkpoint_every)
        self._heartbeat = heartbeat
        self._learning_from: list[PendingRollout] = []  # what is new in the update that is running
        self._reported_at = time.monotonic()
        self._origin = self._reported_at - self._live.seconds
        self._snapshot_steps = counters.steps
        self._publisher.publish()

    def tick(self, wait: float) -> events.Outcome | None:
        """One round, with up to `wait` seconds for messages. Returns why the run is over, once it is."""
        has_work = self._learner.ready() and not self._updater.busy
        self._receive(0 if has_work else wait)
        self._live.seconds = time.monotonic() - self._origin
        self._finish_update(self._updater.finished())
        self._batcher.fill()
        if not self._updater.busy:
            self._snapshot_if_due()
            if self._saver.is_due():  # only between updates is the optimiser's state whole
                self._saver.start(self._checkpoint())
            self._learner.idle()
            if outcome := self._outcome():
                return outcome
            if self._learner.ready():
                self._start_update()
        self._run_timers()
        return None

    def finish(self, outcome: events.Outcome) -> None:
        self._heartbeat.expect_long_silence()
        self._finish_update(self._updater.finished(wait=True))
        self._receive(LAST_REPORT_SECONDS if self._actors_learn else 0)  # they report their last updates now
        self._report()
        try:
            self._saver.save_last(self._checkpoint())
        except OSError as error:
            raise RunFailed(f"the last checkpoint could not be saved: {error}") from error
        if outcome != "stopped":
            self._snapshot()
        self._emit(events.Done(outcome))
        if outcome != "stopped":  # after a stop, hosts wait for the resume
            self._registry.announce_finished()

    def close(self) -> None:
        self._updater.close()
        self._saver.close()
        self._learner.close()

    def save_before_failing(self) -> None:
        self._heartbeat.expect_long_silence()
        self._updater.close()
        self._saver.start(self._checkpoint())
        self._saver.wait()

    def _receive(self, seconds: float) -> None:
        for peer, message in self._server.receive(seconds):
            self.dispatcher.handle(peer, message)

    def _start_update(self) -> None:
        self._learning_from = self._batcher.take_observed()
        version = self._live.version.total
        for pending in self._learning_from:
            pending.record.lag = version - pending.delivery.version
        self._heartbeat.update_began()
        self._updater.start(self._learner.next_update(self._live.steps.total, self._live.seconds))
        self._finish_update(self._updater.finished())  # a short one has run already
        self._batcher.fill()

    def _finish_update(self, result: UpdateResult | None) -> None:
        if result is None:
            return
        learned, self._learning_from = self._learning_from, []
        self._heartbeat.update_ended(result.seconds)
        self._metrics.busy_seconds += result.seconds
        if isinstance(result.outcome, NonFinite):
            self._drop_update(result.outcome, learned)
        elif result.outcome:
            self._apply_update(result.outcome, learned)
        self._batcher.after_update(learned)

    def _apply_update(self, update: Update, learned: list[PendingRollout]) -> None:
        self._metrics.add_updates(update.stats)
        if learned:
            acted_at = statistics.fmean(pending.delivery.version for pending in learned)
            self._metrics.add_updates({"lag_mean": self._live.version.total - acted_at})
        self._model.apply(update)
        self._guard.applied()
        self._publisher.after_update()

    def _drop_update(self, error: NonFinite, learned: list[PendingRollout]) -> None:
        sources = sorted({f"{pending.host.name} worker {pending.delivery.worker}" for pending in learned})
        log.warning("%s; dropped a batch from %s", error, ", ".join(sources[:8]) or "earlier rollouts")
        self._metrics.dropped += len(learned)
        self._guard.dropped()

    def _run_timers(self) -> None:
        self._heartbeat.tick()
        self._publisher.tick()
        if time.monotonic() - self._reported_at >= self._config.report_every:
            self._report()
        self._registry.check_links(self._config.link_timeout)

    def _outcome(self) -> events.Outcome | None:
        config = self._config
        if self._metrics.reached(config.target_return):
            return "target"
        if config.time_limit and self._live.seconds >= config.time_limit:
            return "time"
        if config.steps and self._live.steps.total >= config.steps and not self._learner.ready():
            return "steps"
        return None

    def _report(self) -> None:
        self._reported_at = time.monotonic()
        steps, seconds, hosts = self._live.steps.total, self._live.seconds, self._registry.hosts
        metrics = {"steps": steps, "seconds": seconds, **self._metrics.report(steps)} | {
            **self._learner.report(),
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

    def _checkpoint(self) -> Checkpoint:
        return self._model.checkpoint(self._metrics.counters())

    def _snapshot(self) -> None:
        if self._config.eval_every and self._live.steps.total > self._snapshot_steps:
            self._snapshot_steps = self._live.steps.total
            self._emit(events.Snapshot(self._checkpoint()))
