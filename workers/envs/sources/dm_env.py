"""Envs with DeepMind's dm_env interface, such as those of dm_control and bsuite."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from a3c.workers.envs.results import StepResult, read_step


class DmEnv(gym.Env[Any, Any]):
    """A dm_env takes its seed when it is built, so a factory should hand it `context.seed`."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _space_of(env.observation_spec(), is_action=False)
        self.action_space = _space_of(env.action_spec(), is_action=True)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset().observation, {}

    def step(self, action: Any) -> StepResult:
        step = self.env.step(action)
        terminated = step.last() and not np.any(step.discount)  # a time limit leaves the discount above 0
        return read_step((step.observation, step.reward, terminated, step.last() and not terminated, {}))

    def close(self) -> None:
        self.env.close()


def _space_of(spec: Any, *, is_action: bool) -> gym.Space[Any]:
    if isinstance(spec, Mapping):
        return spaces.Dict([(key, _space_of(part, is_action=is_action)) for key, part in spec.items()])
    if isinstance(spec, tuple | list):
        return spaces.Tuple(_space_of(part, is_action=is_action) for part in spec)
    if hasattr(spec, "num_values"):
        return spaces.Discrete(spec.num_values)
    dtype = np.dtype(spec.dtype)
    if dtype.kind in "OUS":
        return spaces.Text(1)
    if hasattr(spec, "minimum"):
        low, high = (
            np.broadcast_to(bound, spec.shape).astype(dtype) for bound in (spec.minimum, spec.maximum)
        )
        if is_action and dtype.kind in "iu":
            return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
        return spaces.Box(low, high, spec.shape, dtype.type)
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, spec.shape, dtype.type)
    if dtype.kind == "b":
        return spaces.Box(0, 1, spec.shape, dtype.type)
    return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, spec.shape, dtype.type)
