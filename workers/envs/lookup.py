"""Finds what `--env` names."""

import difflib
import functools
import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from typing import Any, cast

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from a3c import references
from a3c.errors import UsageError, import_extra, unknown
from a3c.workers.multiagent.lookup import find_pettingzoo_env


def find_env(name: str) -> EnvSpec | Callable[..., Any]:
    module, colon, env_id = name.rpartition(":")
    if sent := references.script_code.get().get(name):  # that of a task or a stage
        return cast(EnvSpec | Callable[..., Any], cloudpickle.loads(sent))
    if module == "__main__" or "<" in env_id:
        raise UsageError(
            f"the env {name} was defined in a script; name it with --env module:callable or env="
        )
    if colon and hasattr(references.import_module(module), env_id.partition(".")[0]):
        return references.resolve(name)
    if env_id.startswith("ALE/") or "NoFrameskip-" in env_id:
        import_extra("ale_py", "atari")  # importing it registers the ids
    if (module == "gym" or env_id not in gym.registry) and (make := _from_old_gym(env_id)):
        return make
    if env_id in gym.registry:
        return gym.registry[env_id]
    if make := find_pettingzoo_env(env_id):
        return make
    if not colon and os.path.isfile(name):
        raise UsageError(
            f"{name} is a file; give --env module:callable for Python, or else --program COMMAND"
        )
    is_misspelt = bool(difflib.get_close_matches(env_id, gym.registry, cutoff=0.8))
    if colon and not is_misspelt and env_id.isidentifier():
        return references.resolve(name)  # to suggest one of the module's names
    if colon or is_misspelt:
        raise unknown("env", env_id, gym.registry)
    raise UsageError(
        f"unknown env {env_id!r}; if a package registers it, name that too: {_likely_module(env_id)}:{env_id}"
    )


def _from_old_gym(env_id: str) -> Callable[..., Any] | None:
    """If the user's module has registered the id with the `gym` package."""
    if not (old := sys.modules.get("gym")) or old is gym:
        return None
    try:
        old.spec(env_id)
    except old.error.Error:
        return None
    if "disable_env_checker" in inspect.signature(old.make).parameters:  # it fails under NumPy 2
        return functools.partial(old.make, env_id, disable_env_checker=True)
    return functools.partial(old.make, env_id)


def _likely_module(env_id: str) -> str:
    """An installed module that is named like the start of the id. None is imported, since that runs code."""
    start = re.split(r"[-/_]", env_id)[0].lower()
    alike = [found.name for found in pkgutil.iter_modules() if start in found.name.lower().split("_")]
    return min(alike, key=len, default="module")
