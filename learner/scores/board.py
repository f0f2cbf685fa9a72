"""Sorts the episodes that arrive: only those that the policy played in the current stage are its score."""

import dataclasses
from collections.abc import Collection, Iterable

from a3c.config.settings import Config
from a3c.data.rollout import Episode
from a3c.learner.scores.episodes import RecentEpisodes
from a3c.learner.scores.tasks import TaskEpisodes
from a3c.storage.checkpoint import Counters


class Scoreboard:
    """Knows the run's stage, and the recent episodes in it of the policy and of the teacher."""

    def __init__(self, config: Config, counters: Counters) -> None:
        self._config = config
        self.stage = counters.stage
        self.episodes = _recent(config, counters)
        self._teachers = _recent(config, counters.teacher or Counters())

    def add(self, episodes: Collection[Episode], finished: int) -> list[Episode]:
        """Returns those that count as the policy's."""
        own = [one for one in episodes if one.stage == self.stage]
        if shown := [one for one in own if one.by_teacher]:
            self._teachers.add(shown, len(shown))
            own = [one for one in own if not one.by_teacher]
        self.episodes.add(own, finished)
        return own

    def add_steps(self, by_task: Iterable[tuple[int, int]]) -> None:
        if isinstance(self.episodes, TaskEpisodes):
            for task, steps in by_task:
                self.episodes.steps[task] += steps

    def begin_next_stage(self) -> None:
        self.stage += 1
        self.episodes.clear()
        self._teachers.clear()

    def counters(self) -> Counters:
        teacher = self._teachers.counters() if self._config.teacher else None
        return dataclasses.replace(self.episodes.counters(), stage=self.stage, teacher=teacher)

    def report(self) -> dict[str, float | None]:
        line = self.episodes.report()
        if self._config.stages:
            line["stage"] = self.stage + 1
        if self._config.teacher:
            line["teacher_return"] = self._teachers.report()["return_mean"]
        return line


def _recent(config: Config, counters: Counters) -> RecentEpisodes:
    return TaskEpisodes(counters, config.tasks) if config.tasks else RecentEpisodes(counters)
