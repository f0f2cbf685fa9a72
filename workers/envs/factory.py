"""Builds the user's environment from its settings."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from a3c import references
from a3c.config.settings import Config
from a3c.errors import UsageError, import_extra, missing_extra, unknown
from a3c.workers.envs.atari_video import FULL_SCREEN, FilmedAtari
from a3c.workers.envs.lookup import find_env
from a3c.workers.envs.setup import EnvContext
from a3c.workers.envs.sources.older_apis import TodaysApi, as_gymnasium
from a3c.workers.envs.sources.program import ProgramEnv
from a3c.workers.multiagent.apis import as_joint_env, has_several_agents

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]
EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


class OptionalArguments(NamedTuple):
    """Arguments that a factory gets if it has a parameter of that name."""

    num_envs: int
    context: Callable[[], EnvContext]
    render_mode: str | None = None


def find_source(config: Config, pickled_factory: bytes | None) -> EnvSpec | Callable[..., Any]:
    """What builds the env. This imports the user's module."""
    if config.program:
        return functools.partial(ProgramEnv, config.program)
    return cloudpickle.loads(pickled_factory) if pickled_factory else find_env(config.env)


def make_env(source: EnvSpec | Callable[..., Any], config: Config, optional: OptionalArguments) -> AnyEnv:
    """One env, or a native vector env."""
    wrappers = list(config.wrappers)
    if isinstance(source, EnvSpec):
        env: Any = _from_spec(source, config, optional)
    else:
        env = source(**_arguments(source, config, optional))
        while wrappers and has_several_agents(env):  # such as SuperSuit's, or one that leaves a single agent
            env = references.call(wrappers.pop(0), env)
        if has_several_agents(env):
            return as_joint_env(env, config)
        env = _limited(as_gymnasium(env, config.simulator), config)
    for wrapper in wrappers:
        if wrapper.startswith("gymnasium.") and isinstance(env, gym.Env):
            env = TodaysApi(env)  # only a step would show that it gives four values
        env = as_gymnasium(references.call(wrapper, env), wrapper)
    return cast(AnyEnv, env)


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
        spec = dataclasses.replace(spec, entry_point=_with_todays_api(creator, spec.id))
        return gym.make(spec, disable_env_checker=True, **arguments)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        for package, extra in EXTRAS.items():
            if str(entry_point).startswith(package):
                raise missing_extra(spec.id, extra) from error
        raise UsageError(f"{spec.id} cannot be built here: {error}") from error


def _with_todays_api(creator: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Gymnasium wraps what a registered id builds, and its wrappers would fail on an older API."""
    if getattr(creator, "__module__", "").startswith("gymnasium."):
        return creator

    def create(**arguments: Any) -> TodaysApi:
        return TodaysApi(as_gymnasium(creator(**arguments), name))

    if hasattr(creator, "metadata"):
        vars(create)["metadata"] = creator.metadata  # `gym.make` finds the render modes there
    return create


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
    return gym.wrappers.TimeLimit(TodaysApi(env), config.max_episode_steps)
