"""``module:name`` references to the user's own code."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from a3c.errors import UsageError, unknown


class ModuleMissing(UsageError):
    """The user's module, or one that it imports, is not installed here."""


def module_name(typed: str) -> str:
    """As `import` takes it, from a name or a path. The current folder becomes importable."""
    # Last on the path, so that a file in the current folder cannot shadow an installed package.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    name = typed.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not name or name.startswith("."):
        raise UsageError(f"{name!r} is not a module name; name it as `import` would from the current folder")
    return name


def import_module(typed: str) -> ModuleType:
    name = module_name(typed)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and name.startswith(error.name):
            installed = (found.name for found in pkgutil.iter_modules())
            raise ModuleMissing(
                f"{unknown('module', name, installed)} (looked in {os.getcwd()}, too)"
            ) from error
        raise ModuleMissing(f"module {name!r} cannot be imported: {error}") from error


def find(reference: str) -> Any:
    module, _, path = reference.partition(":")
    if not path:
        raise UsageError(f"{reference!r} is not of the form module:callable")
    found: Any = import_module(module)
    for name in path.split("."):
        if not hasattr(found, name):
            raise unknown(f"name in {module}", name, (known for known in dir(found) if known[0] != "_"))
        found = getattr(found, name)
    return found


def resolve(reference: str) -> Callable[..., Any]:
    """`find`, for what must be a class or a function."""
    found = find(reference)
    if not callable(found):
        raise UsageError(f"{reference} is a {type(found).__name__}, not a class or function")
    return found  # type: ignore[no-any-return]
