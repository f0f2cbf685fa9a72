"""Envs of the old `gym` kind, or of no library at all, and Gymnasium envs whose `reset` takes no seed."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from a3c.errors import UsageError
from a3c.workers.envs.results import StepResult, read_reset, read_step
from a3c.workers.envs.sources.dm_env import DmEnv

PARTS_OF_AN_ENV = ("reset", "step", "observation_space", "action_space")
RESET_ARGUMENTS = {"seed", "options"}


def as_gymnasium(env: Any, source: str) -> Any:
    """The env itself, if it needs no help. `source` names what gave it."""
    if isinstance(env, VectorEnv) or (isinstance(env, gym.Env) and _accepted_by(env) == RESET_ARGUMENTS):
        return env
    if hasattr(env, "step_async"):
        raise UsageError(f"{source} gave a VecEnv; give one env, and a3c will run many (--workers)")
    if hasattr(env, "observation_spec") and hasattr(env, "action_spec"):
        return DmEnv(env)
    if missing := [name for name in PARTS_OF_AN_ENV if not hasattr(env, name)]:
        raise UsageError(f"{source} gave a {type(env).__name__}, which is no env: it has no {missing[0]}")
    return TodaysApi(env if isinstance(env, gym.Env) else ForeignEnv(env))


class TodaysApi(gym.Wrapper[Any, Any, Any, Any]):
    """Gives an env the arguments and the results that Gymnasium's own wrappers count on."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._accepted = _accepted_by(env)

    def __getattr__(self, name: str) -> Any:
        """A user's wrapper expects to be given the env itself."""
        return _attribute_of_inner(self, name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None and "seed" not in self._accepted:
            self.env.np_random = np.random.default_rng(seed)
            if callable(set_seed := getattr(self.env, "seed", None)):
                set_seed(seed)
        given = {"seed": seed, "options": options}
        result = self.env.reset(**{name: given[name] for name in self._accepted if given[name] is not None})
        return read_reset(result, self.observation_space)

    def step(self, action: Any) -> StepResult:
        return read_step(self.env.step(action))


class ForeignEnv(gym.Env[Any, Any]):
    """An object that is no Gymnasium env, as one with Gymnasium's spaces. Its results stay as they are."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _converted(env.observation_space)
        self.action_space = _converted(env.action_space)
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)

    def __getattr__(self, name: str) -> Any:
        return _attribute_of_inner(self, name)

    def reset(self, **arguments: Any) -> Any:
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _attribute_of_inner(outer: TodaysApi | ForeignEnv, name: str) -> Any:
    if name == "env" or name.startswith("_"):
        raise AttributeError(name)
    return getattr(outer.env, name)


def _accepted_by(env: Any) -> set[str]:
    """Which of Gymnasium's arguments `reset` takes. A wrapper of the old gym only hands them on."""
    parameters = inspect.signature(env.reset).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return RESET_ARGUMENTS & parameters.keys()
    is_gymnasiums = isinstance(env, gym.Env) and not isinstance(env, ForeignEnv)
    if not is_gymnasiums and hasattr(getattr(env, "env", None), "reset"):
        return _accepted_by(env.env)
    return RESET_ARGUMENTS


def _converted(space: Any) -> Any:
    """From the `gym` package's spaces, which have the same names and fields. Any other stays as it is."""
    if isinstance(space, gym.Space):
        return space
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Text" in kinds:
        return spaces.Text(space.max_length)
    if "Tuple" in kinds:
        return spaces.Tuple(map(_converted, space.spaces))
    if "Dict" in kinds:
        return spaces.Dict([(key, _converted(part)) for key, part in space.spaces.items()])
    return space
