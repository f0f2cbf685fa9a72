"""Turns the classes and functions that a caller passes into settings, which are text."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cloudpickle
import gymnasium as gym

from a3c import references
from a3c.algorithms import Algorithm
from a3c.errors import UsageError

SCRIPT_MODULES = ("__main__", "__mp_main__")
ScriptCode = dict[str, bytes]


def as_settings(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], ScriptCode]:
    """Also gives, pickled, what no other process could import. The env is pickled apart from this."""
    settings, code = {name: value for name, value in keywords.items() if value is not None}, ScriptCode()
    env = settings.get("env")
    if isinstance(env, gym.Env | gym.vector.VectorEnv) or (hasattr(env, "reset") and not callable(env)):
        raise UsageError(
            "env must be an id, a class or a factory, not an instance: each worker builds its own"
        )
    if callable(env):
        settings["env"] = _reference(env) or f"__main__:{getattr(env, '__name__', 'factory')}"
    for name in {"algo", "model", "teacher", "opponent"} & settings.keys():
        settings[name] = _named(name, settings[name], code)
    for name in {"wrapper", "wrappers"} & settings.keys():
        wrappers = settings[name] if isinstance(settings[name], list | tuple) else [settings[name]]
        settings[name] = [_named("wrapper", wrapper, code) for wrapper in wrappers]
    for name in {"stages", "tasks"} & settings.keys():
        if isinstance(settings[name], list | tuple):
            settings[name] = [_with_named_env(table, code) for table in settings[name]]
    return settings, code


def _with_named_env(table: object, code: ScriptCode) -> object:
    if isinstance(table, Mapping) and "env" in table:
        if isinstance(table["env"], str) and (spec := gym.registry.get(table["env"])):
            code[table["env"]] = pickled("env", spec)  # the script itself may have registered it
        return {**table, "env": _named("env", table["env"], code)}
    return table


def script_code_of(path: object) -> ScriptCode:
    """What a `Run` carries. A plain path has none."""
    return getattr(path, "_script_code", {})


@contextlib.contextmanager
def using(code: ScriptCode) -> Iterator[None]:
    token = references.script_code.set(code)
    try:
        yield
    finally:
        references.script_code.reset(token)


def pickled(what: str, value: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise UsageError(
            f"the {what} cannot be sent to the workers; build what it holds inside it: {error}"
        ) from error


def _named(what: str, value: Any, code: ScriptCode) -> Any:
    if isinstance(value, Algorithm):
        reference = _algorithm_reference(value)
    elif callable(value):
        reference = _reference(value)
    else:
        return value
    if not reference:
        reference = f"__main__:{getattr(value, '__name__', what).strip('<>')}"
        while reference in code:  # two lambdas, say
            reference += "_"
        code[reference] = pickled(what, value)
    return reference


def _algorithm_reference(algorithm: Algorithm) -> str | None:
    """An instance does not know the name that it was given."""
    # Modules are listed in the order in which their imports ended, so the one that defines it comes first.
    for module_name, module in list(sys.modules.items()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is algorithm and module_name not in SCRIPT_MODULES:
                return f"{module_name}:{name}"
    return None


def _reference(code: Callable[..., Any]) -> str | None:
    module, name = getattr(code, "__module__", "__main__"), getattr(code, "__qualname__", "")
    if module in SCRIPT_MODULES or getattr(sys.modules.get(module), name, None) is not code:
        return None
    return f"{module}:{name}"
