"""Envs that offer their action mask through a method, as sb3-contrib's MaskablePPO expects."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorWrapper

from a3c.data.spaces import MASK
from a3c.workers.envs.results import StepResult, read_reset, read_step

METHODS = ("action_masks", "action_mask")


def with_mask_in_info(env: Any) -> Any:
    """The env itself, unless it or anything that it wraps has such a method."""
    for name in METHODS:
        if _owner_of(env, name) is not None:
            return (VectorMaskInInfo if isinstance(env, VectorEnv) else MaskInInfo)(env, name)
    return env


def _owner_of(env: Any, name: str) -> Any:
    """The outermost that has it, since a wrapper that changes the actions must change the mask too."""
    while env is not None:
        if callable(getattr(env, name, None)):
            return env
        if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
            has_it = all(env.call("has_wrapper_attr", name)) and name == METHODS[0]
            return env if has_it else None
        env = vars(env).get("env")
    return None


class MaskInInfo(gym.Wrapper[Any, Any, Any, Any]):
    """Calls the method after each reset and step."""

    def __init__(self, env: gym.Env[Any, Any], name: str) -> None:
        super().__init__(env)
        self._owner, self._name = _owner_of(env, name), name

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = read_reset(self.env.reset(seed=seed), self.observation_space)
        return observation, self._with_mask(info)

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = read_step(self.env.step(action))
        if not terminated:  # once a game is over, the method may well raise
            info = self._with_mask(info)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        return info if MASK in info else info | {MASK: getattr(self._owner, self._name)()}


class VectorMaskInInfo(VectorWrapper):
    """The same for a vector env, which has the method itself or in each of its copies."""

    def __init__(self, env: VectorEnv[Any, Any, Any], name: str) -> None:
        super().__init__(env)
        self._owner, self._name = _owner_of(env, name), name

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        observations, info = self.env.reset(seed=seed)
        return observations, self._with_masks(info)

    def step(self, actions: Any) -> Any:
        *results, info = self.env.step(actions)
        return *results, self._with_masks(info)

    def _with_masks(self, info: dict[str, Any]) -> dict[str, Any]:
        if MASK in info:
            return info
        method = getattr(self._owner, self._name, None)
        return info | {MASK: list(method() if method else self._owner.call(self._name))}
