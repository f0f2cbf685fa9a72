"""Envs of the old `gym` kind, or of no library at all, and Gymnasium envs whose `reset` takes no seed."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from a3c.errors import UsageError
from a3c.workers.envs.results import StepResult, read_reset, read_step
from a3c.workers.envs.sources.dm_env import DmEnv

PARTS_OF_AN_ENV = ("reset", "step", "observation_space", "action_space")
RESET_ARGUMENTS = {"seed", "options"}


def as_gymnasium(env: Any, source: str) -> Any:
    """The env itself if it is Gymnasium's and takes today's arguments, else a stand-in that is and does.

    `source` names what gave it.
    """
    if isinstance(env, VectorEnv) or (isinstance(env, gym.Env) and _accepted_by(env) == RESET_ARGUMENTS):
        return env
    if hasattr(env, "step_async"):
        raise UsageError(f"{source} gave a VecEnv; give one env, and a3c will run many (--workers)")
    if hasattr(env, "observation_spec") and hasattr(env, "action_spec"):
        return DmEnv(env)
    if missing := [name for name in PARTS_OF_AN_ENV if not hasattr(env, name)]:
        raise UsageError(f"{source} gave a {type(env).__name__}, which is no env: it has no {missing[0]}")
    return TodaysApi(env if isinstance(env, gym.Env) else ForeignEnv(env))


class StandIn:
    """A user's wrapper expects the env itself, so the attributes that it reads and sets are the env's."""

    env: Any

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name == "env" or name.startswith("_") or name in vars(self) or hasattr(type(self), name)
        if is_own or not hasattr(self.env, name):
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)


class TodaysApi(StandIn, gym.Wrapper[Any, Any, Any, Any]):
    """Gives an env the arguments and the results that Gymnasium's own wrappers count on."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._accepted = _accepted_by(env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Without this wrapper, since `gym.make` compares a spec's wrappers with the registered ones."""
        return self.env.spec  # type: ignore[no-any-return]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None and "seed" not in self._accepted:
            self.env.np_random = np.random.default_rng(seed)
            if callable(set_seed := getattr(self.env, "seed", None)):
                set_seed(seed)
        given = {"seed": seed, "options": options}
        result = self.env.reset(**{name: given[name] for name in self._accepted})
        return read_reset(result, self.observation_space)

    def step(self, action: Any) -> StepResult:
        result = read_step(given := self.env.step(action))
        if result is given:  # it needs no help, so later steps go straight to it
            vars(self)["step"] = self.env.step
        return result


class ForeignEnv(StandIn, gym.Env[Any, Any]):
    """An object that is no Gymnasium env, as one with Gymnasium's spaces. Its results stay as they are."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)
        for name in ("observation_space", "action_space"):
            vars(self)[name] = _converted(getattr(env, name))  # the env keeps its own

    def reset(self, **arguments: Any) -> Any:
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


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
