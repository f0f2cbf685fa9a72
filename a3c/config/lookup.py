"""Finds the algorithm that `--algo` names. A user's declaration is imported for that; a rule alone is not."""

import ast
import contextlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c import references
from a3c.algorithms import Algorithm, built_in
from a3c.config.settings import Config, OnPolicySettings, all_settings
from a3c.errors import RunFailed, UsageError

_imported_modules: set[str] = set()


class BareRuleSettings(OnPolicySettings):
    """The settings of a rule that `--algo` names directly."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a rule alone has no setting {name!r}: name its a3c.Algorithm with --algo")


def find_algorithm(name: str) -> Algorithm:
    """A built-in algorithm, or the `Algorithm` or `Rule` subclass that `module:name` refers to."""
    if ":" not in name:
        return built_in(name)
    if not _is_imported(name) and _names_a_class(name):
        return _from_bare_rule(name)
    with _importing(name):
        found = references.find(name)
    if isinstance(found, Algorithm):
        return found
    if isinstance(found, type):
        return _from_bare_rule(name)
    raise UsageError(f"--algo {name} is not a subclass of a3c.Rule, nor an a3c.Algorithm")


def find_algorithm_if_installed(name: str) -> Algorithm:
    """Takes a module that cannot be imported here for a bare rule: it may work only on a cluster's nodes."""
    try:
        return find_algorithm(name)
    except (references.ModuleMissing, RunFailed):
        return _from_bare_rule(name)


def forget_imported_modules() -> None:
    """A notebook may have edited an algorithm since its last run, and the learner will see the edit."""
    while _imported_modules:
        sys.modules.pop(_imported_modules.pop(), None)


def own_settings(config: Config) -> Any:
    """The algorithm's own settings, as an instance of the class that it declares."""
    return find_algorithm(config.algo).read_settings(all_settings(config))


def _is_imported(reference: str) -> bool:
    return references.module_name(reference.partition(":")[0]) in sys.modules


def _names_a_class(reference: str) -> bool:
    """By reading the module's source. Importing it might load torch, or claim a GPU, in the wrong process."""
    module, _, name = reference.partition(":")
    try:
        spec = importlib.util.find_spec(references.module_name(module))
        tree = ast.parse(Path(str(spec and spec.origin)).read_bytes())
    except (ImportError, OSError, SyntaxError, ValueError):  # importing it will say what is wrong
        return False
    return any(isinstance(node, ast.ClassDef) and node.name == name for node in tree.body)


@contextlib.contextmanager
def _importing(reference: str) -> Iterator[None]:
    """Variables that the module sets, such as CUDA_VISIBLE_DEVICES, must not reach the simulators."""
    module, variables = references.module_name(reference.partition(":")[0]), dict(os.environ)
    if _is_imported(reference):
        yield
        return
    _imported_modules.add(module)
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise RunFailed(f"importing {module} raised {error!r}\n{traceback.format_exc()}") from error
    finally:
        os.environ.clear()
        os.environ.update(variables)


def _from_bare_rule(rule: str) -> Algorithm:
    """A rule that comes without a declaration may read any field of `Config`, so it owns them all."""
    return Algorithm(rule=rule, settings=BareRuleSettings)
