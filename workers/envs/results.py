"""What `step` and `reset` return, in today's form or an older or looser one. `train` and `check` share it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from a3c.arrays import Array
from a3c.errors import UsageError

StepResult = tuple[Any, float, Any, Any, dict[str, Any]]  # observation, reward, terminated, truncated, info


def read_step(result: Any) -> StepResult:
    try:
        _, reward, _, _, info = result
        if type(reward) is float and type(info) is dict:
            return result  # type: ignore[no-any-return]
    except (TypeError, ValueError):
        result = _from_four_values(result)
    observation, reward, terminated, truncated, info = result
    return observation, read_reward(reward), terminated, truncated, read_info(info)


def read_vector_step(result: Any, count: int) -> tuple[Any, Array, Any, Any, dict[str, Any]]:
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise UsageError(
            "a vector env's step() must return (observations, rewards, terminated, truncated, info)"
        )
    observations, rewards, terminated, truncated, info = result
    rewards = np.asarray(rewards)
    if rewards.size != count:
        raise UsageError(
            f"step() gave rewards of shape {rewards.shape}; it must be one for each of {count} envs"
        )
    return observations, rewards.ravel(), terminated, truncated, read_info(info)


def resets_in_same_step(env: VectorEnv[Any, Any, Any]) -> bool:
    """Whether a copy's last step gives its next episode's first observation. If not, its next step does."""
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
    if mode is AutoresetMode.DISABLED:
        raise UsageError("a vector env must reset its copies itself; AutoresetMode.DISABLED is not supported")
    return mode is AutoresetMode.SAME_STEP


def read_reset(result: Any, observation_space: Any) -> tuple[Any, dict[str, Any]]:
    """Older envs give the observation alone."""
    if result is None:
        raise UsageError("reset() gave None; it must return (observation, info)")
    is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)
    if is_pair and not _is_an_observation(result, observation_space):
        return result[0], read_info(result[1])
    return result, {}


def _is_an_observation(pair: tuple[Any, Any], space: Any) -> bool:
    """That of a Tuple space which ends in a Dict looks much like (observation, info)."""
    if not (isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict)):
        return False
    return pair[1] is not None and set(pair[1]) == set(space[1])


def _from_four_values(result: Any) -> StepResult:
    if not isinstance(result, tuple | list) or len(result) != 4:
        found = f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
        raise UsageError(f"step() gave {found}; return (observation, reward, terminated, truncated, info)")
    observation, reward, done, info = result
    truncated = bool(done) and bool(read_info(info).get("TimeLimit.truncated"))
    return observation, reward, bool(done) and not truncated, truncated, info


def read_reward(reward: Any) -> float:
    if isinstance(reward, float | int | np.number):
        return float(reward)
    array = np.asarray(reward)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise UsageError(
            f"step() gave the reward {' '.join(repr(reward).split()):.60}; it must be one number"
        )
    return float(array.item())


def read_info(info: Any) -> dict[str, Any]:
    if isinstance(info, Mapping):
        return info if type(info) is dict else dict(info)
    if info is None or (isinstance(info, list | tuple | str) and not info):
        return {}
    raise UsageError(f"the env gave a {type(info).__name__} as its info; give a dict, or None")
