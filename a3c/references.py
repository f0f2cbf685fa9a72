"""``module:name`` references to the user's own code."""

import ast
import importlib
import inspect
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from a3c.errors import UsageError, unknown

# What a script or a notebook defines cannot be imported, so `a3c.train` pickles it, under its reference.
# Runs in several threads each have their own. A child process has one run, for all of its threads.
INHERITED_SCRIPT_CODE: dict[str, bytes] = {}
script_code: ContextVar[Mapping[str, bytes]] = ContextVar("script_code", default=INHERITED_SCRIPT_CODE)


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
    if module == "__main__":
        if reference not in script_code.get():
            raise ModuleMissing(f"{reference} was defined in a script; give it again, or move it to a module")
        return pickle.loads(script_code.get()[reference])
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


def call(typed: str, first: Any) -> Any:
    """Calls `module:name`, or `module:name(size=4)`, with `first` before any such arguments."""
    reference, bracket, rest = typed.partition("(")
    positional, named = _literal_arguments(typed, bracket + rest) if bracket else ([], {})
    function = resolve(reference.strip())
    try:
        inspect.signature(function).bind(first, *positional, **named)
    except TypeError as error:
        raise UsageError(f"{typed}: {error}; give arguments as in {reference}(size=4)") from error
    return function(first, *positional, **named)


def _literal_arguments(typed: str, brackets: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        node = ast.parse(f"function{brackets}", mode="eval").body
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            raise ValueError("it is not one call")
        named = {str(keyword.arg): _literal(keyword.value) for keyword in node.keywords}
        return list(map(_literal, node.args)), named
    except (SyntaxError, ValueError, TypeError) as error:
        raise UsageError(f"{typed}: arguments must be literals, such as (size=4, mode='edge')") from error


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in ("true", "false"):  # as --env-arg takes them
        return node.id == "true"
    return ast.literal_eval(node)
