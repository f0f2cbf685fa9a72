"""The recent episodes of a run with several tasks."""

import dataclasses
import statistics
from collections.abc import Collection, Sequence

from a3c.data.rollout import Episode
from a3c.learner.scores.episodes import RecentEpisodes
from a3c.storage.checkpoint import Counters
from a3c.variants import Task


class TaskEpisodes(RecentEpisodes):
    """Keeps each task's apart, or one with short episodes would fill the window. A target is for each."""

    def __init__(self, counters: Counters, tasks: Sequence[Task]) -> None:
        super().__init__(counters)
        self._tasks = tasks
        self._own = [RecentEpisodes(own) for own in counters.tasks or [Counters() for _ in tasks]]
        self.steps = [own.steps for own in counters.tasks] or [0] * len(tasks)

    def clear(self) -> None:
        super().clear()
        for own in self._own:
            own.clear()

    def add(self, episodes: Collection[Episode], finished: int) -> None:
        super().add(episodes, finished)
        if self.is_closed:
            return
        for episode in episodes:
            self._own[episode.task].add([episode], int(not episode.failed))

    def survivors_reach(self, target: float) -> bool:
        return all(own.survivors_reach(target) for own in self._own)

    def reach(self, target: float) -> bool:
        return all(own.reach(target) for own in self._own)

    def counters(self) -> Counters:
        tasks = [
            dataclasses.replace(own.counters(), steps=n) for own, n in zip(self._own, self.steps, strict=True)
        ]
        return dataclasses.replace(super().counters(), tasks=tasks)

    def report(self) -> dict[str, float | None]:
        """The run's means are those of the tasks' means, by weight, once each task has one."""
        line, reports = super().report(), [own.report() for own in self._own]
        for name in ("return_mean", "length_mean"):
            means = [mean for report in reports if (mean := report[name]) is not None]
            line[name] = None
            if len(means) == len(reports):
                line[name] = statistics.fmean(means, [task.weight for task in self._tasks])
        for task, report, steps in zip(self._tasks, reports, self.steps, strict=True):
            line |= {f"task/{task.name}/{name}": value for name, value in (report | {"steps": steps}).items()}
        return line
