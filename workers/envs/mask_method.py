"""Envs that offer their action mask through a method, as sb3-contrib's MaskablePPO expects."""

import inspect
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorWrapper

from a3c.data.spaces import MASK
from a3c.workers.envs.results import StepResult, read_reset, read_step, read_vector_step
from a3c.workers.envs.sources.older_apis import StandIn

METHODS = ("action_masks", "action_mask")


def with_mask_in_info(env: Any) -> Any:
    """The env itself, unless it or anything that it wraps has such a method."""
    for name in METHODS:
        if _owner_of(env, name) is not None:
            return (VectorMaskInInfo if isinstance(env, VectorEnv) else MaskInInfo)(env, name)
    return env


def _owner_of(env: Any, name: str) -> Any:
    """The outermost that has it, since a wrapper that changes the actions must change the mask too."""
    while isinstance(env, StandIn) or not _offers(env, name):
        if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
            has_it = all(env.call("has_wrapper_attr", name)) and name == METHODS[0]
            return env if has_it else None
        if not _wraps_another(env):
            return None
        env = env.env
    return env


def _wraps_another(env: Any) -> bool:
    """People also write wrappers with no base class, and name other things `env`."""
    if isinstance(env, gym.Wrapper | VectorWrapper | StandIn):
        return True
    inner_actions = getattr(getattr(env, "env", None), "action_space", None)
    return inner_actions is not None and inner_actions == env.action_space


def _offers(env: Any, name: str) -> bool:
    """A method that needs arguments is the env's own helper, and a plain attribute could be anything."""
    if isinstance(getattr(type(env), name, None), property):
        return True
    try:
        inspect.signature(getattr(env, name)).bind()
    except (AttributeError, TypeError):
        return False
    except ValueError:  # a compiled method has no signature
        pass
    return True


def _mask_of(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        return owner.call(name)  # a vector env whose copies have it
    found = getattr(owner, name)
    return found() if callable(found) else found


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
        # The info may come from a wrapper around the env, but a wrapper's method overrules the env's info.
        if MASK in info and not isinstance(self._owner, gym.Wrapper):
            return info
        return info | {MASK: _mask_of(self._owner, self._name)}


class VectorMaskInInfo(VectorWrapper):
    """The same for a vector env, which has the method itself or in each of its copies."""

    def __init__(self, env: VectorEnv[Any, Any, Any], name: str) -> None:
        super().__init__(env)
        self._owner, self._name = _owner_of(env, name), name

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        observations, info = read_reset(self.env.reset(seed=seed), self.observation_space)
        return observations, self._with_masks(info)

    def step(self, actions: Any) -> Any:
        *results, info = read_vector_step(self.env.step(actions), self.num_envs)
        return *results, self._with_masks(info)

    def _with_masks(self, info: dict[str, Any]) -> dict[str, Any]:
        if MASK in info and not isinstance(self._owner, VectorWrapper):
            return info
        return info | {MASK: list(_mask_of(self._owner, self._name))}
