"""The meter for a native vector env: `--wrapper metered_vector:VectorMeter`.

It stands apart because Sample Factory's Gymnasium, which also imports `metered`, has no vector wrappers.
"""

import os
import time
from typing import Any

import gymnasium as gym
import numpy as np
from metered import files_of


class VectorMeter(gym.vector.VectorWrapper):
    """Logs episodes, and counts steps less those that a copy spends on its reset."""

    def reset(self, **kwargs: Any) -> Any:
        self._log, self._steps = files_of(os.getpid())
        self._returns, self._resetting = np.zeros(self.num_envs), 0
        return self.env.reset(**kwargs)

    def step(self, actions: Any) -> Any:
        _, rewards, terminated, truncated, _ = result = self.env.step(actions)
        self._steps[0] += self.num_envs - self._resetting
        self._returns += rewards
        ended = np.flatnonzero(terminated | truncated)
        self._resetting = len(ended)
        if self._resetting:
            now = f"{time.time():.4f}"
            os.write(self._log, "".join(f"{now} {x:.3f}\n" for x in self._returns[ended].tolist()).encode())
            self._returns[ended] = 0
        return result
