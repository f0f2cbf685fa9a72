"""Evaluation in processes of its own: on request, and beside a run, where it keeps the best weights."""

import dataclasses
import logging
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.env_process import Watched, new_vitals
from a3c.launch.processes.process import Parent, wait_for
from a3c.launch.processes.supervisor import stop_all
from a3c.launch.runs.display import figure
from a3c.storage.archive import Archive
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.acting.evaluator import Played, Trial, play
from a3c.workers.envs.instance import Site
from a3c.workers.vitals import Vitals

log = logging.getLogger(__name__)
MAX_DEATHS_IN_A_ROW = 3


class Evaluation:
    def __init__(self, checkpoint: Checkpoint, site: Site, trial: Trial, workers: int = 1) -> None:
        config = site.config
        config = dataclasses.replace(config, env_args=config.env_args | config.eval_env_args, serial=False)
        render_mode = "rgb_array" if trial.video else None
        self.checkpoint, self._trial = checkpoint, trial
        self._site = dataclasses.replace(site, config=config, role="evaluation", render_mode=render_mode)
        self._workers = min(workers, trial.episodes)
        self._played: dict[int, Played] = {}
        self._deaths = 0
        self._children = {worker: self._start(worker) for worker in range(self._workers)}

    def poll(self, seconds: float = 0.0) -> dict[str, Any] | None:
        """The results, once every episode is played."""
        wait_for(self._children.values(), seconds)
        for worker, child in list(self._children.items()):
            for event in child.receive():
                if isinstance(event, Played):
                    self._played[event.index], self._deaths = event, 0
                else:
                    log.warning("evaluation: %s", event.text, extra={"details": event.details})
            if child.exit_code is None:
                child.watch()
            elif child.kill():
                del self._children[worker]
                self._replace_if_unfinished(worker, child)
        return (
            None if self._children else _summary([self._played[i] for i in sorted(self._played)], self._trial)
        )

    def wait(self, check_stop: Callable[[], None]) -> dict[str, Any]:
        with closing(self):
            while (results := self.poll(0.05)) is None:
                check_stop()
        return results

    def close(self) -> None:
        stop_all(list(self._children.values()))

    def _remaining(self, worker: int) -> list[int]:
        return [i for i in range(worker, self._trial.episodes, self._workers) if i not in self._played]

    def _start(self, worker: int) -> Watched:
        arguments = self.checkpoint, self._site, self._trial, worker, self._remaining(worker)
        child = Watched(self._site, new_vitals(), _play, *arguments)
        child.release()
        return child

    def _replace_if_unfinished(self, worker: int, child: Watched) -> None:
        cause = child.cause_of_death()
        if not self._remaining(worker) and not (child.failure and self._trial.video):
            return
        if cause.kind is UsageError:
            raise UsageError(cause.text)
        self._deaths += 1
        if self._deaths >= MAX_DEATHS_IN_A_ROW or not self._remaining(worker):
            raise RunFailed(f"evaluation {cause}")
        log.warning("evaluation %s; trying again", cause.text)
        self._children[worker] = self._start(worker)


class BestKeeper:
    """Scores snapshots one at a time. If they come faster, only the newest waits."""

    def __init__(self, site: Site, archive: Archive) -> None:
        self._site, self._archive = site, archive
        best = archive.best_if_readable()
        self._best = best[1].counters.eval_return if best else None
        self._running: Evaluation | None = None
        self._waiting: Checkpoint | None = None
        self.unreported: dict[str, float] = {}

    def offer(self, checkpoint: Checkpoint) -> None:
        self._waiting = checkpoint

    def poll(self) -> None:
        config = self._site.config
        if self._waiting and not self._running:
            self._running = Evaluation(
                self._waiting, self._site, Trial(config.eval_episodes, config.seed or 0)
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
        score, steps = results["return_mean"], checkpoint.counters.steps
        self.unreported = {"eval_return": score, "eval_steps": steps}
        if better := self._best is None or score >= self._best:  # on a tie, the longer trained
            checkpoint.counters.eval_return = score
            checkpoint.save(self._archive.best)
            self._best = score
        log.info("step %s: %s%s", f"{steps:,}", summary_line(results), "; the best so far" * better)


def summary_line(results: dict[str, Any]) -> str:
    capped = f"; {results['capped']} stopped at the cap of {results['max_steps']:,} steps" * bool(
        results["capped"]
    )
    return (
        f"evaluation over {results['episodes']} {results['policy']} episodes: mean return "
        f"{figure(results['return_mean'])} +- {figure(results['return_std'])}, "
        f"mean length {figure(results['length_mean'])}{capped}"
    )


def _summary(played: list[Played], trial: Trial) -> dict[str, Any]:
    returns, lengths = [episode.score for episode in played], [episode.length for episode in played]
    return {
        "episodes": len(played),
        "return_mean": statistics.fmean(returns),
        "return_std": statistics.pstdev(returns),
        "length_mean": statistics.fmean(lengths),
        "returns": returns,
        "lengths": lengths,
        "capped": sum(episode.capped for episode in played),
        "max_steps": trial.max_steps,
        "policy": "greedy" if trial.greedy else "sampled",
        "seed": trial.seed,
    }


def _play(
    parent: Parent,
    vitals: Vitals,
    checkpoint: Checkpoint,
    site: Site,
    trial: Trial,
    worker: int,
    indices: Sequence[int],
) -> None:
    with closing(play(checkpoint, site, trial, worker, indices, vitals)) as episodes:
        for episode in episodes:
            parent.send(episode)
