"""metered.py for PettingZoo, and the other envs of agents.py."""

import os
import statistics
import time
from typing import Any

from metered import files_of
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo.utils import BaseParallelWrapper


class Meter(BaseParallelWrapper):
    """Counts steps, and logs each episode's return per agent."""

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._return = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        result, (log, steps) = self.env.step(actions), files_of(os.getpid())
        steps[0] += 1
        self._return += statistics.fmean(result[1].values())
        if not self.env.agents:
            os.write(log, f"{time.time():.4f} {self._return:.3f}\n".encode())
        return result


class Muted(BaseParallelWrapper):
    """The speaker's message is always the first."""

    def step(self, actions: Any) -> Any:
        return self.env.step(actions | {"speaker_0": 0})


def spread() -> Meter:
    return Meter(simple_spread_v4.parallel_env())


def muted() -> Muted:
    return Muted(simple_speaker_listener_v4.parallel_env())
