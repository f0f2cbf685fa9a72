"""Evaluation beside a run, which keeps the best weights."""

import logging
import time
from collections.abc import Callable
from typing import Any

from a3c.errors import RunFailed, UsageError
from a3c.launch.tools.agent_scores import OUTCOMES
from a3c.launch.tools.evaluation import Evaluation, summary_line
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.acting.evaluator import EvaluationSpec
from a3c.workers.envs.setup import EnvSetup

log = logging.getLogger(__name__)


class PeriodicEvaluator:
    """For `--eval-every`: scores snapshots one at a time, and saves the best. Only the newest waits."""

    def __init__(self, setup: EnvSetup, archive: CheckpointArchive) -> None:
        self._setup, self._archive = setup, archive
        self._stage: int | None = None
        self._best: dict[int, float] = {}  # by stage
        self._running: Evaluation | None = None
        self._waiting: Checkpoint | None = None
        self.unreported: list[dict[str, float]] = []  # each is for a line of metrics

    def enter_stage(self, stage: int) -> None:
        """At each start of the learner, and each new stage. `best` always belongs to the run's stage."""
        if stage == self._stage:
            return
        self._stage, archive = stage, self._archive
        try:
            if (found := archive.best_if_readable()) and found[1].counters.stage != stage:
                archive.best.replace(archive.best_of_stage(found[1].counters.stage))
            if archive.best_of_stage(stage).exists():  # a crash has sent the run back to it
                archive.best_of_stage(stage).replace(archive.best)
            self._take_score_to_beat(stage)
        except OSError as error:
            log.warning("the best checkpoint could not be renamed: %s", error)

    def _take_score_to_beat(self, stage: int) -> None:
        """From the run's best checkpoint, unless that was scored on another env."""
        if not (found := self._archive.best_if_readable()):
            return
        _, best = found
        if not best.was_scored_as(self._setup.config, in_evaluation=True):
            log.info(
                "The best checkpoint was scored on another env; it is now %s", self._archive.retire_best()
            )
        elif (score := best.counters.eval_return) is not None:
            self._best[stage] = _merit(score, best.counters.eval_failed)

    def offer(self, checkpoint: Checkpoint) -> None:
        self._waiting = checkpoint

    def poll(self) -> None:
        config = self._setup.config
        if self._waiting and not self._running:
            self._running = Evaluation(
                self._waiting, self._setup, EvaluationSpec(config.eval_episodes, config.seed or 0)
            )
            self._waiting = None
        if not self._running:
            return
        try:
            if results := self._running.poll():
                checkpoint, self._running = self._running.checkpoint, None
                self._keep(checkpoint, results)
        except (RunFailed, UsageError, OSError) as error:  # no reason to lose the run
            log.warning("no evaluation this time: %s", error)
            self.close()

    def drain(self, check_stop: Callable[[], None]) -> None:
        while self._running or self._waiting:
            check_stop()
            self.poll()
            time.sleep(0.02)

    def close(self) -> None:
        if self._running:
            self._running.close()
        self._running = None

    def _keep(self, checkpoint: Checkpoint, results: dict[str, Any]) -> None:
        score, failed, steps = results["return_mean"], results["failed_episodes"], checkpoint.counters.steps
        metrics = {"eval_return": score, "eval_failed_episodes": failed, "eval_steps": steps}
        metrics |= {
            f"task/{name}/eval_return": own["return_mean"] for name, own in results.get("tasks", {}).items()
        }
        metrics |= {f"eval_{name}": results[name] for name in OUTCOMES if name in results}
        stage = checkpoint.counters.stage
        if checkpoint.config.stages:
            metrics["eval_stage"] = stage + 1
        self.unreported.append(metrics)
        line, merit = summary_line(results), _merit(score, failed)
        # Self-play's unasked evaluations choose no best: what beats a weak opponent most may be weak itself.
        is_asked_for = bool(self._setup.config.eval_every)
        is_best = merit >= self._best.get(stage, merit)  # on a tie, the one that has trained longer
        if is_asked_for and is_best:
            checkpoint.counters.eval_return, checkpoint.counters.eval_failed = score, failed
            checkpoint.save(
                self._archive.best if stage == self._stage else self._archive.best_of_stage(stage)
            )
            self._best[stage] = merit
            line += "; the best so far"
        log.info("step %s: %s", f"{steps:,}", line)


def _merit(mean_return: float, failed_share: float) -> float:
    """A policy must not be the best by its survivors alone, whatever the sign of their returns."""
    return mean_return - failed_share * abs(mean_return)
