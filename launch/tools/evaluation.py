"""Plays the episodes of an evaluation in processes of its own, and sums them up."""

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
from a3c.launch.tools.agent_scores import agent_results, agent_summary
from a3c.storage.checkpoint import Checkpoint
from a3c.variants import Task
from a3c.workers.acting.evaluator import EpisodeResult, EvaluationSpec, FailedTry, play
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase, Vitals

log = logging.getLogger(__name__)
MAX_DEATHS_IN_A_ROW = 3  # by a hang, or outside a step
MAX_FAILURES_IN_A_ROW = 200
MAX_SLOW_FAILURES_IN_A_ROW, SLOW_SECONDS = 10, 30.0


class Evaluation:
    """Scores a checkpoint on each of its tasks in turn, in the stage that it had reached."""

    def __init__(
        self, checkpoint: Checkpoint, setup: EnvSetup, spec: EvaluationSpec, workers: int = 1
    ) -> None:
        config = setup.config
        self.checkpoint, self._setup, self._spec, self._workers = checkpoint, setup, spec, workers
        self._stage = checkpoint.counters.stage if spec.stage is None else spec.stage
        self._waiting = list(range(len(config.tasks) or 1)) if spec.task is None else [spec.task]
        self._results: dict[int, dict[str, Any]] = {}
        self.played: dict[int, list[EpisodeResult]] = {}  # by task
        self._job = self._start()

    def poll(self, seconds: float = 0.0) -> dict[str, Any] | None:
        """The results, once every task is played."""
        if (results := self._job.poll(seconds)) is None:
            return None
        task = self._waiting.pop(0)
        self._results[task], self.played[task] = results, self._job.played
        if self._waiting:
            self._job = self._start()
            return None
        config = self._setup.config
        if config.tasks:
            results = _over_tasks([(config.tasks[task], own) for task, own in self._results.items()])
        return results | {"stage": config.stages[self._stage].name} if config.stages else results

    def wait(self, check_stop: Callable[[], None]) -> dict[str, Any]:
        with closing(self):
            while (results := self.poll(0.05)) is None:
                check_stop()
        return results

    def close(self) -> None:
        self._job.close()

    def _start(self) -> "EvaluationJob":
        setup = self._setup.variant(self._stage, self._waiting[0])
        return EvaluationJob(
            self.checkpoint, dataclasses.replace(setup, has_company=False), self._spec, self._workers
        )


class EvaluationJob:
    """Plays episodes of one env in child processes, and replaces one that dies before it is done."""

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
        if not (scored := [each for each in self.played if not each.score.is_absent]):
            raise RunFailed(f"evaluation: no agent to score joined any of {len(self.played)} episodes")
        by_agent = agent_results([each.score for each in self.played], self._setup.config.fixed_opponent)
        return _summary(scored, self._failed.total(), self._spec) | by_agent

    @property
    def played(self) -> list[EpisodeResult]:
        return [self._played[index] for index in sorted(self._played)]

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
    if "stage" in results:
        line += f"; in stage {results['stage']!r}"
    if tasks := results.get("tasks"):
        line += "; by task: " + ", ".join(
            f"{name} {figure(own['return_mean'])}" for name, own in tasks.items()
        )
    return line + agent_summary(results)


def _over_tasks(results: list[tuple[Task, dict[str, Any]]]) -> dict[str, Any]:
    """The means are by the tasks' weights."""
    weights, each = [task.weight for task, _ in results], [own for _, own in results]
    total = dict(each[0], tasks={task.name: own for task, own in results})
    for name in ("return_mean", "length_mean", "failed_episodes"):
        total[name] = statistics.fmean([own[name] for own in each], weights)
    for name in ("episodes", "capped"):
        total[name] = sum(own[name] for own in each)
    for name in ("returns", "lengths"):
        total[name] = [value for own in each for value in own[name]]
    return total | {"return_std": statistics.pstdev(total["returns"])}


def _summary(played: list[EpisodeResult], failed: int, spec: EvaluationSpec) -> dict[str, Any]:
    returns, lengths = [episode.score.total for episode in played], [episode.length for episode in played]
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
        "policy": spec.player,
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
