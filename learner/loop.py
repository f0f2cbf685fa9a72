"""The learner's loop: receive, batch, update, publish; and by the clock, report and save."""

import logging
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from a3c.config.lookup import find_algorithm
from a3c.data.rollout import Rollout
from a3c.errors import NonFinite, RunFailed
from a3c.journal.reading import leftovers
from a3c.learner import events
from a3c.learner.guard import CollapseGuard, DivergenceGuard
from a3c.learner.intake.batchers import AsyncBatcher, PendingRollout
from a3c.learner.intake.dispatch import Dispatcher
from a3c.learner.intake.duplicates import TakenRollouts
from a3c.learner.intake.hosts import HostRegistry
from a3c.learner.intake.server import Peer, Server
from a3c.learner.intake.sync_batcher import SyncBatcher
from a3c.learner.interface import Update
from a3c.learner.metrics import Metrics
from a3c.learner.model import Model
from a3c.learner.output.heartbeat import Heartbeat
from a3c.learner.output.publisher import Publisher, TimedPublisher
from a3c.learner.output.saver import Saver
from a3c.learner.scores.board import Scoreboard
from a3c.learner.scores.stages import Stages
from a3c.learner.scores.target import Target
from a3c.learner.updater import Updater, UpdateResult
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint, Counters
from a3c.transport.shared_memory import PublishedWeights

log = logging.getLogger(__name__)
LAST_MESSAGES_SECONDS = 0.05
LAST_UPDATES_SECONDS = 0.5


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
        self._scores = Scoreboard(self._config, counters)
        self._metrics, self._guard = Metrics(self._scores, counters.steps), DivergenceGuard()
        model.stage = counters.stage
        self._registry = HostRegistry(server, model, self._config.workers or 0)
        batcher = SyncBatcher if self._config.sync else AsyncBatcher
        self._taken = TakenRollouts(counters.recent_rollouts)
        self._batcher = batcher(model, server, self._registry, self._metrics, self._taken)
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
        episodes = self._scores.episodes
        self._target = Target(self._config.target_return, episodes, self._registry, "--target-return")
        self._stages = Stages(self._config, self._scores, self._registry)
        self._collapse_guard = CollapseGuard(self._config, episodes)
        self._batch_for_later: Rollout | None = None
        self._first_version = counters.version

    def start(self, saved_batch: Rollout | None) -> None:
        """A full saved batch, or demonstrations, are learned from first, or every first rollout would lag."""
        if self._config.progress(self._live.steps.total, self._live.seconds) == 1:
            self._batch_for_later = saved_batch  # the learning rate may be 0 now, which would waste it
        elif saved_batch:
            self._batcher.restore(saved_batch, at_once=self._actors_learn)
        if self._learner.ready():
            self._heartbeat.expect_long_silence()
            self._start_update()
            self._finish_update(self._updater.finished(wait=True))
        self._publisher.publish()

    def tick(self, wait: float) -> events.Outcome | None:
        """One round, with up to `wait` seconds for messages. Returns why the run is over, once it is."""
        has_work = self._learner.ready() and not self._updater.busy
        self._receive(0 if has_work else wait)
        self._live.seconds = time.monotonic() - self._origin
        self._finish_update(self._updater.finished())
        self._batcher.fill()
        if not self._updater.busy:
            if self._actors_learn:  # otherwise it waits for an update, whose weights take the news to hosts
                self._change_stage_if_due()
            self._snapshot_if_due()
            if self._saver.is_due():  # only between updates is the optimiser's state whole
                self._saver.start(self._checkpoint_to_resume())
            self._learner.idle()
            if outcome := self._outcome():
                return outcome
            if self._learner.ready():
                self._start_update()
        self._run_timers()
        return None

    def finish(self, outcome: events.Outcome, journals: Path | None) -> None:
        """`journals` is the folder of this machine's workers, which have been told to stop."""
        self._heartbeat.expect_long_silence()
        self._finish_update(self._updater.finished(wait=True))
        # The last steps are kept, but the run reports the returns that it stopped on, which meet the target.
        self._scores.episodes.is_closed = outcome == "target"
        if outcome != "steps":
            self._take_last_steps(journals)
        elif self._actors_learn:  # they report their last updates now
            self._receive(LAST_MESSAGES_SECONDS)
        self._report(is_last=True)
        try:
            self._saver.save_last(self._checkpoint_to_resume())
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
        self._saver.start(self._checkpoint_to_resume())
        self._saver.wait()

    def _receive(self, seconds: float) -> None:
        for peer, message in self._server.receive(seconds):
            self.dispatcher.handle(peer, message)

    def _take_last_steps(self, journals: Path | None) -> None:
        deadline = time.monotonic() + LAST_MESSAGES_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            self._receive(left)
        if journals:
            for delivery in leftovers(journals, self._config, self._model.spaces, self._registry.local.lease):
                delivery.version = min(delivery.version, self._live.version.total)
                self.dispatcher.handle(Peer(False, b""), delivery)
        self._batcher.take_in_all()
        # A resume owes no updates, so a replay that is always stopped early would otherwise get none.
        deadline = time.monotonic() + LAST_UPDATES_SECONDS
        while self._learner.keeps_batches and self._learner.ready() and time.monotonic() < deadline:
            self._start_update()
            self._finish_update(self._updater.finished(wait=True))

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
        self._change_stage_if_due()
        self._publisher.after_update()
        self._collapse_guard.note(collapsed=bool(update.stats.get("collapsed")))

    def _drop_update(self, error: NonFinite, learned: list[PendingRollout]) -> None:
        sources = sorted({f"{pending.host.name} worker {pending.delivery.worker}" for pending in learned})
        log.warning("%s; dropped a batch from %s", error, ", ".join(sources[:8]) or "earlier rollouts")
        self._metrics.dropped += len(learned)
        self._guard.dropped()

    def _change_stage_if_due(self) -> None:
        if not self._stages.is_over(steps := self._live.steps.total):
            return
        self._snapshot()
        self._report()
        self._stages.begin_next()
        self._model.stage = self._scores.stage
        self._learner.begin_stage()
        self._emit(events.StageBegan(self._scores.stage, steps))
        self._saver.start(self._checkpoint_to_resume())  # or a crash would send the run back a stage

    def _run_timers(self) -> None:
        self._heartbeat.tick()
        self._publisher.tick()
        if time.monotonic() - self._reported_at >= self._config.report_every:
            self._report()
        self._registry.check_links(self._config.link_timeout)

    def _outcome(self) -> events.Outcome | None:
        config = self._config
        if self._stages.is_in_last and self._target.is_reached():
            return "target"
        if config.time_limit and self._live.seconds >= config.time_limit:
            return "time"
        if config.steps and self._live.steps.total >= config.steps and not self._learner.ready():
            return "steps"
        return None

    def _report(self, *, is_last: bool = False) -> None:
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
        host_reports = [events.HostReport(host.name, host.workers, host.health) for host in hosts]
        self._emit(events.Report(metrics, host_reports, self._steps_to_first_update(), is_last))

    def _steps_to_first_update(self) -> int | None:
        config = self._config
        if warm_up := self._learner.warm_up_left():
            return warm_up
        if self._live.version.total > self._first_version:
            return None
        if self._actors_learn and config.workers:
            return config.workers * config.envs_per_worker * config.rollout
        return 0 if self._updater.busy else self._batcher.missing_steps()

    def _snapshot_if_due(self) -> None:
        every = self._config.steps_between_evaluations
        if every and self._live.steps.total // every > self._snapshot_steps // every:
            self._snapshot()

    def _checkpoint(self) -> Checkpoint:
        return self._model.checkpoint(self._scores.counters())

    def _checkpoint_to_resume(self) -> Checkpoint:
        checkpoint = self._checkpoint()
        checkpoint.counters.recent_rollouts = self._taken.to_save()
        if parts := [part for part in (self._batch_for_later, *self._batcher.unlearned()) if part]:
            checkpoint.batch = Rollout.join(parts)
        return checkpoint

    def _snapshot(self) -> None:
        if self._learner.awaits_imitation():
            return
        if self._config.steps_between_evaluations and self._live.steps.total > self._snapshot_steps:
            self._snapshot_steps = self._live.steps.total
            self._emit(events.Snapshot(self._checkpoint()))
