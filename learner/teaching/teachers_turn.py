"""Decides how long the teacher plays. Its steps cost as much as any others."""

import numpy as np

from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.transport.shared_memory import SharedModel

LEAST_EPISODES = 4  # with many envs, the usual steps would show only how episodes begin
MOST_TIMES_USUAL = 10
LARGEST_SHARE = 0.2  # of the run


class TeachersTurn:
    """It lasts for `--teacher-steps`, or else for the usual steps and a few whole episodes."""

    def __init__(self, config: Config, usual_steps: int) -> None:
        self._config, self._episodes = config, 0
        share = max(1, int(LARGEST_SHARE * config.steps)) if config.steps else usual_steps
        self.usual_steps = config.teacher_steps or min(usual_steps, share)
        self.most_steps = config.teacher_steps or MOST_TIMES_USUAL * usual_steps

    def note(self, shown: Rollout) -> None:
        self._episodes += int(np.count_nonzero(shown.ends & shown.valid))

    def is_over(self, live: SharedModel) -> bool:
        config, steps = self._config, live.steps.total
        # Under --sync, the clock would make two runs with one seed differ.
        progress = config.progress(steps, 0.0 if config.sync else live.seconds)
        if steps >= self.most_steps or progress == 1:
            return True
        if config.teacher_steps:
            return False
        return progress >= LARGEST_SHARE or (steps >= self.usual_steps and self._episodes >= LEAST_EPISODES)
