"""Decides when a stage is over."""

from a3c.config.settings import Config
from a3c.learner.intake.hosts import HostRegistry
from a3c.learner.scores.board import Scoreboard
from a3c.learner.scores.target import Target


class Stages:
    """Moves the scoreboard through `[[stages]]`. The last has no end but the run's."""

    def __init__(self, config: Config, scores: Scoreboard, registry: HostRegistry) -> None:
        self._stages, self._scores, self._registry = config.stages, scores, registry
        self._targets = [
            Target(stage.until_return, scores.episodes, registry, f"the until-return of stage {stage.name!r}")
            for stage in config.stages
        ]

    @property
    def is_in_last(self) -> bool:
        return self._scores.stage >= len(self._stages) - 1

    def is_over(self, steps: int) -> bool:
        if self.is_in_last:
            return False
        limit = self._stages[self._scores.stage].until_steps
        return (limit is not None and steps >= limit) or self._targets[self._scores.stage].is_reached()

    def begin_next(self) -> None:
        self._scores.begin_next_stage()
        for host in self._registry.hosts:
            host.recent_returns.clear()
