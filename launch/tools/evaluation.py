"""Evaluation in processes of its own: on request, and beside a run, where it keeps the best weights."""

import dataclasses
import logging
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from a3c.errors import RunFailed, UsageError
from a3c.launch.processes import process
from a3c.launch.processes.env_process import EnvProcess, new_vitals, stop_all
from a3c.launch.processes.process import LauncherPipe
from a3c.launch.runs.figures import figure, share
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.acting.evaluator import EpisodeResult, EvaluationSpec, FailedTry, play
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase, Vitals

log = logging.getLogger(__name__)
MAX_DEATHS_IN_A_ROW = 3  # by a hang, or outside a step
MAX_FAILURES_IN_A_ROW = 200
MAX_SLOW_FAILURES_IN_A_ROW, SLOW_SECONDS = 10, 30.0


class EvaluationJob:
    """Plays a checkpoint's episodes in child processes, and replaces one that dies before it is done."""

    def __init__(
        self, checkpoint: Checkpoint, setup: EnvSetup, spec: EvaluationSpec, workers: int = 1
    ) -> None:
        config = setup.config
        config = dataclasses.replace(config, env_args=config.env_args | config.eval_env_args, serial=False)
        render_mode = "rgb_array" if spec.video else None
        self.checkpoint, self._spec = checkpoint, spec
        self._setup = dataclasses.replace(setup, config=config, role="evaluation", render_mode=render_mode)
        self._workers = min(workers, spec.episodes)
        self._played: dict[int, EpisodeResult] = {}
        self._failed: Counter[int] = Counter()
        self._deaths = self._failures_in_a_row = 0
        self._failing_since = 0.0
        self._children = {worker: self._start(worker) for worker in range(self._workers)}

    def poll(self, seconds: float = 0.0) -> dict[str, Any] | None:
        """The results, once every episode is played."""
        for _, events in process.poll(self._children.values(), seconds):
            for event in events:
                if isinstance(event, EpisodeResult):
                    self._played[event.index], self._deaths, self._failures_in_a_row = event, 0, 0
                elif isinstance(event, FailedTry):
                    self._count_failure(event.index)
                else:
                    log.warning("evaluation: %s", event.text, extra={"details": event.details})
        for worker, child in list(self._children.items()):
            if child.exit_code is not None and child.kill():
                del self._children[worker]
                self._replace_if_unfinished(worker, child)
        if self._children and self._keeps_failing():
            self._give_up()
        if self._children:
            return None
        return _summary([self._played[i] for i in sorted(self._played)], self._failed.total(), self._spec)

    def wait(self, check_stop: Callable[[], None]) -> dict[str, Any]:
        with closing(self):
            while (results := self.poll(0.05)) is None:
                check_stop()
        return results

    def close(self) -> None:
        stop_all(list(self._children.values()))

    def _remaining(self, worker: int) -> dict[int, int]:
        own = range(worker, self._spec.episodes, self._workers)
        return {index: self._failed[index] for index in own if index not in self._played}

    def _count_failure(self, index: int) -> None:
        if not self._failures_in_a_row:
            self._failing_since = time.monotonic()
        self._failed[index] += 1
        self._failures_in_a_row += 1

    def _keeps_failing(self) -> bool:
        is_slow = time.monotonic() - self._failing_since > SLOW_SECONDS
        return self._failures_in_a_row >= (MAX_SLOW_FAILURES_IN_A_ROW if is_slow else MAX_FAILURES_IN_A_ROW)

    def _give_up(self) -> None:
        self.close()
        self._children = {}
        reason = f"the env failed in each of {self._failures_in_a_row} episodes in a row"
        if not self._played:
            raise RunFailed(f"evaluation: {reason}")
        log.warning("evaluation ends early: %s", reason)

    def _start(self, worker: int) -> EnvProcess:
        arguments = self.checkpoint, self._setup, self._spec, worker, self._remaining(worker)
        child = EnvProcess(self._setup, new_vitals(), _play, *arguments)
        child.release()
        return child

    def _replace_if_unfinished(self, worker: int, child: EnvProcess) -> None:
        cause = child.cause_of_death()
        if not self._remaining(worker) and not (child.failure and self._spec.video):
            return
        if cause.kind is UsageError:
            raise UsageError(cause.text)
        in_a_step = child.ended_by_itself and not child.failure and child.vitals.phase == Phase.SIMULATOR
        if in_a_step and self._remaining(worker):
            self._count_failure(min(self._remaining(worker)))
        if child.has_hung or not in_a_step:
            self._deaths += 1
        if self._deaths >= MAX_DEATHS_IN_A_ROW or not self._remaining(worker):
            raise RunFailed(f"evaluation {cause}")
        log.warning("evaluation %s; trying again", cause.text)
        self._children[worker] = self._start(worker)


class PeriodicEvaluator:
    """For `--eval-every`: scores snapshots one at a time, and saves the best. Only the newest waits."""

    def __init__(self, setup: EnvSetup, archive: CheckpointArchive) -> None:
        self._setup, self._archive = setup, archive
        self._best: float | None = None
        self._running: EvaluationJob | None = None
        self._waiting: Checkpoint | None = None
        self.unreported: list[dict[str, float]] = []  # each is for a line of metrics

    def start(self) -> None:
        """Takes the score to beat from the run's best checkpoint, unless that was scored on another env."""
        if not (found := self._archive.best_if_readable()):
            return
        _, best = found
        if best.config.scored_on(in_evaluation=True) == self._setup.config.scored_on(in_evaluation=True):
            if (score := best.counters.eval_return) is not None:
                self._best = _merit(score, best.counters.eval_failed)
        else:
            log.info(
                "The best checkpoint was scored on another env; it is now %s", self._archive.retire_best()
            )

    def offer(self, checkpoint: Checkpoint) -> None:
        self._waiting = checkpoint

    def poll(self) -> None:
        config = self._setup.config
        if self._waiting and not self._running:
            self._running = EvaluationJob(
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
        self.unreported.append({"eval_return": score, "eval_failed_episodes": failed, "eval_steps": steps})
        line, merit = summary_line(results), _merit(score, failed)
        if self._best is None or merit >= self._best:  # on a tie, the one that has trained longer
            checkpoint.counters.eval_return, checkpoint.counters.eval_failed = score, failed
            checkpoint.save(self._archive.best)
            self._best = merit
            line += "; the best so far"
        log.info("step %s: %s", f"{steps:,}", line)


def _merit(mean_return: float, failed_share: float) -> float:
    """A policy must not be the best by its survivors alone, whatever the sign of their returns."""
    return mean_return - failed_share * abs(mean_return)


def summary_line(results: dict[str, Any]) -> str:
    line = (
        f"evaluation over {results['episodes']} {results['policy']} episodes: mean return "
        f"{figure(results['return_mean'])} +- {figure(results['return_std'])}, "
        f"mean length {figure(results['length_mean'])}"
    )
    if results["failed_episodes"]:
        line += f"; {share(results['failed_episodes'])} of the episodes failed, and are not in these means"
    if results["capped"]:
        line += f"; {results['capped']} stopped at the cap of {results['max_steps']:,} steps"
    return line


def _summary(played: list[EpisodeResult], failed: int, spec: EvaluationSpec) -> dict[str, Any]:
    returns, lengths = [episode.score for episode in played], [episode.length for episode in played]
    return {
        "episodes": len(played),
        "return_mean": statistics.fmean(returns),
        "return_std": statistics.pstdev(returns),
        "length_mean": statistics.fmean(lengths),
        "failed_episodes": failed / (failed + len(played)),
        "returns": returns,
        "lengths": lengths,
        "capped": sum(episode.capped for episode in played),
        "max_steps": spec.max_steps,
        "policy": "greedy" if spec.greedy else "sampled",
        "seed": spec.seed,
    }


def _play(
    pipe: LauncherPipe,
    vitals: Vitals,
    checkpoint: Checkpoint,
    setup: EnvSetup,
    spec: EvaluationSpec,
    worker: int,
    tries: Mapping[int, int],
) -> None:
    with closing(play(checkpoint, setup, spec, worker, tries, vitals)) as episodes:
        for episode in episodes:
            pipe.send(episode)
