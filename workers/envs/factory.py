"""Builds the user's environment from its settings."""

import difflib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from a3c import references
from a3c.config.settings import Config
from a3c.errors import UsageError, import_extra, missing_extra, unknown
from a3c.workers.envs.atari_video import FULL_SCREEN, FilmedAtari
from a3c.workers.envs.setup import Role

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]
EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclass(frozen=True)
class EnvContext:
    """Given to a factory that has a `context` parameter. Port and folder are this env's alone."""

    port: int
    scratch: Path
    seed: int
    index: int
    role: Role


class OptionalArguments(NamedTuple):
    """Arguments that a factory gets if it has a parameter of that name."""

    num_envs: int
    context: Callable[[], EnvContext]
    render_mode: str | None = None


def make_env(config: Config, pickled_factory: bytes | None, optional: OptionalArguments) -> AnyEnv:
    """One env, or a native vector env."""
    source = cloudpickle.loads(pickled_factory) if pickled_factory else _find(config.env)
    if isinstance(source, EnvSpec):
        env = _from_spec(source, config, optional)
    else:
        env = source(**_arguments(source, config, optional))
        _check_type(env, config.env)
        env = _limited(env, config)
    for wrapper in config.wrappers:
        env = references.resolve(wrapper)(env)
        _check_type(env, wrapper)
    return env


def _find(name: str) -> EnvSpec | Callable[..., Any]:
    module, colon, env_id = name.rpartition(":")
    if module == "__main__" or "<" in env_id:
        raise UsageError(
            f"the env {name} was defined in a script; name it with --env module:callable or env="
        )
    if colon and hasattr(references.import_module(module), env_id.partition(".")[0]):
        return references.resolve(name)
    if env_id.startswith("ALE/") or "NoFrameskip-" in env_id:
        import_extra("ale_py", "atari")  # importing it registers the ids
    if env_id in gym.registry:
        return gym.registry[env_id]
    if colon and not difflib.get_close_matches(env_id, gym.registry, cutoff=0.8) and env_id.isidentifier():
        return references.resolve(name)  # to suggest one of the module's names
    raise unknown("env", env_id, gym.registry)


def _from_spec(spec: EnvSpec, config: Config, optional: OptionalArguments) -> AnyEnv:
    if config.atari:
        return _limited(_atari(spec, config, optional), config)
    entry_point = spec.vector_entry_point if config.vector else spec.entry_point
    if entry_point is None:
        raise UsageError(
            f"{spec.id} has {'no' if config.vector else 'only a'} native vector env; see --vector"
        )
    try:
        creator = entry_point if callable(entry_point) else load_env_creator(entry_point)
        arguments = _arguments(creator, config, optional, spec.kwargs)
        if config.max_episode_steps:
            arguments["max_episode_steps"] = config.max_episode_steps
        if config.vector:
            arguments["num_envs"] = optional.num_envs
            return gym.make_vec(spec, vectorization_mode="vector_entry_point", **arguments)
        return gym.make(spec, disable_env_checker=True, **arguments)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        for package, extra in EXTRAS.items():
            if str(entry_point).startswith(package):
                raise missing_extra(spec.id, extra) from error
        raise UsageError(f"{spec.id} cannot be built here: {error}") from error


def _atari(spec: EnvSpec, config: Config, optional: OptionalArguments) -> AnyEnv:
    """ALE's own preprocessing, with raw rewards and whole games: learning clips and counts lives itself."""
    if "game" not in spec.kwargs:
        raise UsageError(f"Atari preprocessing needs an Atari id such as ALE/Pong-v5, not {spec.id}")
    creator = import_extra("ale_py.vector_env", "atari").AtariVectorEnv
    arguments = {name: value for name, value in spec.kwargs.items() if name != "frameskip"}
    arguments |= {"num_envs": optional.num_envs, "num_threads": 1, "reward_clipping": False} | config.env_args
    _check_arguments(creator, config, arguments)
    env: VectorEnv[Any, Any, Any] = creator(**arguments)
    if not optional.render_mode:
        return env
    frameskip = arguments.get("frameskip", inspect.signature(creator).parameters["frameskip"].default)
    return FilmedAtari(env, creator(**arguments | FULL_SCREEN), frameskip)


def _arguments(
    creator: Callable[..., Any],
    config: Config,
    optional: OptionalArguments,
    registered: dict[str, Any] | None = None,
) -> dict[str, Any]:
    wanted = inspect.signature(creator).parameters
    arguments: dict[str, Any] = {"num_envs": optional.num_envs} if "num_envs" in wanted else {}
    if "context" in wanted:
        arguments["context"] = optional.context()
    forwards = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
    if optional.render_mode and ("render_mode" in wanted or forwards):
        arguments["render_mode"] = optional.render_mode
    arguments |= config.env_args
    # An id's step limit is Gymnasium's argument, not the env's.
    own = {name: x for name, x in arguments.items() if registered is None or name != "max_episode_steps"}
    _check_arguments(creator, config, (registered or {}) | own)
    return arguments


def _check_arguments(creator: Callable[..., Any], config: Config, arguments: dict[str, Any]) -> None:
    signature = inspect.signature(creator)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        for name in arguments.keys() - signature.parameters.keys():
            if repr(name) in str(error):
                raise unknown(f"argument of {config.env}", name, signature.parameters) from error
        raise UsageError(f"{config.env}: {error}; give it with --env-arg KEY=VALUE") from error


def _limited(env: AnyEnv, config: Config) -> AnyEnv:
    if not config.max_episode_steps:
        return env
    if isinstance(env, VectorEnv):
        raise UsageError("--max-episode-steps cannot cut a vector env's episodes; use the env's own argument")
    return gym.wrappers.TimeLimit(env, config.max_episode_steps)


def _check_type(env: object, source: str) -> None:
    if isinstance(env, gym.Env | VectorEnv):
        return
    if "gym" in sys.modules and any(base.__module__.startswith("gym.") for base in type(env).__mro__):
        raise UsageError(f"{source} uses the old gym API; port it to Gymnasium, or wrap it with shimmy")
    raise UsageError(f"{source} gave a {type(env).__name__}, which is not a gymnasium.Env")
