"""Gymnasium environments that keep their own score, so that every trainer is measured alike.

With this folder on PYTHONPATH, any trainer can make ``metered:Metered-CartPole-v1``. In the
folder ``$METER_DIR``, each process counts its steps and logs ``time return`` for each episode.
"""

import functools
import mmap
import os
import random
import time
from pathlib import Path
from typing import Any

import gymnasium as gym

FAST_STEP_S, SLOW_STEP_S, SLOW_SHARE = 0.002, 0.020, 0.1


@functools.cache
def files_of(pid: int) -> tuple[int, memoryview]:
    """This process's episode log and its step counter, which race.py reads while it runs."""
    stem = Path(os.environ["METER_DIR"], str(pid))
    stem.with_suffix(".steps").write_bytes(bytes(8))
    counter = mmap.mmap(os.open(stem.with_suffix(".steps"), os.O_RDWR), 8)
    return os.open(stem.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), memoryview(
        counter
    ).cast("q")


class Meter(gym.Wrapper):
    """Counts steps and logs finished episodes from inside the environment."""

    def reset(self, **kwargs: Any) -> Any:
        self._log, self._steps = files_of(os.getpid())
        self._return = 0.0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._steps[0] += 1
        self._return += float(result[1])
        if result[2] or result[3]:
            os.write(self._log, f"{time.time():.4f} {self._return:.3f}\n".encode())
        return result


class Uneven(gym.Wrapper):
    """Waits like an external simulator: one step in ten takes ten times as long."""

    def step(self, action: Any) -> Any:
        time.sleep(SLOW_STEP_S if random.random() < SLOW_SHARE else FAST_STEP_S)
        return self.env.step(action)


class Waiting(gym.Wrapper):
    """Waits like a slow external simulator, on every step."""

    def step(self, action: Any) -> Any:
        time.sleep(SLOW_STEP_S)
        return self.env.step(action)


def make(base: str, wrapper: type[gym.Wrapper] | None = None, **kwargs: Any) -> gym.Env:
    env = gym.make(base, **kwargs)
    return Meter(wrapper(env) if wrapper else env)


BASES = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "LunarLander-v3", "HalfCheetah-v5", "Hopper-v5")
for _base in BASES:
    for _prefix, _wrapper in (("Metered", None), ("Uneven", Uneven), ("Waiting", Waiting)):
        gym.register(
            f"{_prefix}-{_base}",
            entry_point="metered:make",
            kwargs={"base": _base, "wrapper": _wrapper},
            disable_env_checker=True,
            order_enforce=False,
        )
