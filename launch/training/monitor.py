"""The launcher's side of the learner's events: the run's files, the view, evaluations and the callback."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Callable
from typing import Any

from a3c.errors import RunFailed, UsageError
from a3c.launch.runs.display import LINE_SECONDS
from a3c.launch.runs.figures import duration, figure, share
from a3c.launch.runs.recorder import Recorder
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.runs.run_log import RunLog
from a3c.launch.runs.status import Status, StatusBoard
from a3c.launch.tools.periodic_evaluation import PeriodicEvaluator
from a3c.launch.tracking.tracker import Tracker
from a3c.launch.training.next_steps import next_steps
from a3c.learner import events
from a3c.transport.addresses import to_announce
from a3c.transport.protocol import Health
from a3c.transport.tokens import VARIABLE, Token
from a3c.trust import unconfirmed_code
from a3c.workers.envs.setup import EnvSetup

log = logging.getLogger(__name__)
Callback = Callable[[dict[str, Any]], object]
STATUS_SECONDS = 2
ENDINGS = {
    "steps": "finished its steps",
    "time": "reached its time limit",
    "target": "reached its target return",
    "stopped": "stopped",
}


class WaitNotice:
    """Says now and then what the run waits for, since building the first env may take minutes."""

    def __init__(self, check_stop: Callable[[], None]) -> None:
        self._check_stop = check_stop
        self._began = self._spoke_at = time.monotonic()

    def __call__(self) -> None:
        self._check_stop()
        if (now := time.monotonic()) - self._spoke_at >= LINE_SECONDS:
            self._spoke_at = now
            log.info("Waiting for one env to start, to learn its spaces: %s", duration(now - self._began))


class Monitor:
    """Turns each of the learner's events into what the user sees, and into what the run directory keeps."""

    def __init__(
        self,
        setup: EnvSetup,
        directory: RunDirectory,
        run_log: RunLog,
        show: Callable[[Status], None],
        callback: Callback | None,
    ) -> None:
        self._setup = setup
        self._config, self._directory, self._run_log = setup.config, directory, run_log
        self._show, self._callback = show, callback
        self._first_path, self._has_moved = directory.path, False
        self._recorder, self._board = Recorder(directory), StatusBoard(setup.config)
        self.evaluator = PeriodicEvaluator(setup, directory.archive)
        self.env_has_worked = directory.has_trained_on(setup.config)
        self.secret, self.port = directory.secret(), directory.last_port()
        self.started = self.is_ending = self._callback_has_stopped = False
        self.outcome: events.Outcome | None = None
        self._tracker: Tracker | None = None
        self.learner_pid = os.getpid()
        self.local_health: Callable[[], list[Health]] = list

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self._board.latest["metrics"])

    @property
    def wants_stop(self) -> bool:
        return self._callback_has_stopped or self._directory.ownership.stop_was_asked

    def handle(self, event: events.Event) -> None:
        if not self._has_moved and self._directory.is_lost:
            self._move_to_spare_directory()
        match event:
            case events.Started():
                try:
                    self._start(event)
                except OSError as error:
                    raise RunFailed(f"cannot write to {self._directory.path}: {error}") from error
            case events.Placed():
                self._note_device(event.device)
            case events.Alive():
                # Reports may be rare, and a status that is never renewed would look like a hang.
                if self.started and time.time() - self._board.latest["time"] > STATUS_SECONDS:
                    self._recorder.set_status(self._board.note())
            case events.Report():
                self._report(event)
            case events.Snapshot():
                self.evaluator.offer(event.checkpoint)
            case events.StageBegan():
                name = self._config.stages[event.stage].name
                log.info("Stage %r begins at step %s", name, f"{event.steps:,}")
                self.evaluator.enter_stage(event.stage)
            case events.Ending():
                self.is_ending = True
            case events.Done():
                self.outcome = event.outcome

    def conclude(self, *, failed: bool) -> None:
        if not self.started:
            return
        state = "stopped" if self.outcome in (None, "stopped") else "finished"
        if failed:
            state = "failed"
        for evaluation in self.evaluator.unreported:
            metrics = self.metrics | evaluation
            self._recorder.add(metrics, self._board.note(metrics=metrics))
        self._recorder.flush_events()
        self._recorder.set_status(self._board.note(state=state))
        if self._tracker:
            self._tracker.close(state)

    def summarize(self) -> None:
        metrics, path = self.metrics, self._directory.path
        if not (self.outcome and metrics):
            return
        steps, seconds, mean = metrics["steps"], duration(metrics["seconds"]), metrics["return_mean"]
        score = f"with a mean return of {figure(mean)}"
        if mean is None:
            score = "before it had a mean return" if metrics["episodes"] else "before any episode finished"
        if "rating" in metrics:
            score = f"with a rating of {metrics['rating']:,.0f}"
        log.info("The run %s at step %s, after %s, %s.", ENDINGS[self.outcome], f"{steps:,}", seconds, score)
        if (stage := int(metrics.get("stage") or 0)) < len(stages := self._config.stages):
            log.info("It is still in stage %r, which is %d of %d", stages[stage - 1].name, stage, len(stages))
        if failed := metrics["failed_episodes"]:
            log.warning("%s of the recent episodes failed, and are not in that mean", share(failed))
        if not metrics["updates"]:
            log.info("The run has made no update yet. A resume will learn from its steps")
        if not (saved := self._directory.archive.newest_first()):
            log.warning("%s was deleted or moved after the last checkpoint was saved in it", self._first_path)
            return
        log.info("Saved %s", saved[0])
        lines = next_steps(self._setup, path, self.outcome, metrics)
        log.info("Next:\n%s", "\n".join(f"  {line}" for line in lines))

    def _start(self, started: events.Started) -> None:
        config, directory = self._config, self._directory
        if started.steps is not None:
            log.info("Resuming from step %s", f"{started.steps:,}")
            if config.steps and started.steps >= config.steps:
                log.info(
                    "--steps is a total, and %s are already done; raise it to go on", f"{config.steps:,}"
                )
        elif directory.holds_a_run:
            log.warning("%s has no checkpoint yet, so training starts from step 0", directory.path)
        self._recorder.rewind(started.steps or 0)
        if not self.started:
            directory.record_start(config, started.steps or 0)
            self._run_log.write_to(lambda: directory.log)
            log.info(
                "Training %s with %s, preset %s, seed %d, in %s",
                *(config.simulator, config.algo, config.preset, config.seed, directory.path),
            )
            if config.track:
                self._tracker = Tracker(config, directory, self._setup.scratch)
                self._recorder.also_to = self._tracker.add
        self.evaluator.enter_stage(started.stage)
        if config.stages:
            log.info("The run is in stage %r", config.stages[started.stage].name)
        self._recorder.set_status(self._board.note(learner_pid=self.learner_pid))
        if config.listen and started.port and (started.port != self.port or not self.started):
            self.port = started.port
            self._announce(to_announce(config.listen, self.port, config.announce))
        self.started = True

    def _note_device(self, device: str) -> None:
        log.log(logging.DEBUG if device == "cpu" else logging.INFO, "The learner computes on %s", device)
        try:
            self._directory.record_device(device)
        except OSError as error:
            log.warning("the device could not be recorded: %s", error)

    def _move_to_spare_directory(self) -> None:
        directory, self._has_moved = self._directory, True
        try:
            directory.lock()
            directory.record_start(self._config, self.metrics.get("steps", 0))
            if address := self._board.latest.get("address"):
                directory.record_address(address, self.secret)
        except (OSError, UsageError) as error:
            log.warning("%s could not be set up: %s", directory.path, error)
        log.warning(
            "%s was deleted, moved or taken by another run; this one goes on in %s",
            *(self._first_path, directory.path),
        )

    def _announce(self, addresses: list[str]) -> None:
        address, *others = addresses
        self._recorder.set_status(self._board.note(address=address, other_addresses=others))
        self._directory.record_address(address, self.secret)
        connect = shlex.quote(",".join(addresses))
        command = f"a3c worker --connect {connect} {unconfirmed_code(self._config)}".strip()
        token_file = shlex.quote(str(self._directory.token.absolute()))
        log.info(
            "Listening. To attach a machine that has the token file:\n  %s --token-file %s",
            command,
            token_file,
        )
        if sys.stdout.isatty():  # shown to a person, but never written to a log
            print(f"or any machine:\n  {VARIABLE}={Token.of(self.secret).text()} {command}")

    def _report(self, report: events.Report) -> None:
        evaluations, self.evaluator.unreported = self.evaluator.unreported, []
        for earlier in evaluations[:-1]:
            self._recorder.add(report.metrics | earlier, self._board.latest)
        if evaluations:
            report = report._replace(metrics=report.metrics | evaluations[-1])
        status = self._board.update(report, self.local_health())
        self._recorder.add(report.metrics, status)
        self._show(status)
        if self._callback and not self._callback_has_stopped:
            self._callback_has_stopped = True  # so that one that raises is not called again
            self._callback_has_stopped = bool(self._callback(dict(report.metrics)))
