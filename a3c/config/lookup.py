"""Finds the algorithm that `--algo` names. For a user's own, this imports their module."""

from a3c import references
from a3c.algorithms import Algorithm, built_in
from a3c.config.settings import ReleasedSettings
from a3c.errors import UsageError


def find_algorithm(name: str) -> Algorithm:
    """A built-in algorithm, or the `Algorithm` or `Rule` subclass that `module:name` refers to."""
    if ":" not in name:
        return built_in(name)
    found = references.find(name)
    if isinstance(found, Algorithm):
        return found
    if isinstance(found, type):
        return _from_bare_rule(found)
    raise UsageError(f"--algo {name} is not a subclass of a3c.Rule, nor an a3c.Algorithm")


def find_algorithm_if_installed(name: str) -> Algorithm:
    """Takes a module that cannot be imported here for a bare rule: it may exist only on a cluster's nodes."""
    try:
        return find_algorithm(name)
    except (references.ModuleMissing, ImportError):
        return _from_bare_rule(name)


def _from_bare_rule(rule: str | type) -> Algorithm:
    """A rule that comes without a declaration may read any field of `Config`, so it owns them all."""
    return Algorithm(rule=rule, settings=ReleasedSettings)
