"""tank.c as a Gymnasium env, to compare the two."""

from typing import Any

import gymnasium as gym
import numpy as np


class Tank(gym.Env):
    """The level must follow a target. The best return is about -0.3, and random play's about -4."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(0, 1, (1,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.level, self.target, self.steps = self.np_random.random(), self.np_random.uniform(0.2, 0.8), 0
        return np.array([self.level, self.target]), {}

    def step(self, action: Any) -> Any:
        self.level += 0.3 * (action[0] - self.level)
        self.steps += 1
        return (
            np.array([self.level, self.target]),
            -abs(self.level - self.target),
            False,
            self.steps == 20,
            {},
        )
