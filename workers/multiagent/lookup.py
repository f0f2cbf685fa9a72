"""Finds an id in PettingZoo's registries."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from a3c.errors import UsageError, import_extra, unknown

# The namespaces of PettingZoo's own ids, and the module that registers each.
MODULES = dict.fromkeys(("atari", "butterfly", "classic", "sisl"), "pettingzoo") | {"mpe": "mpe2"}


def find_pettingzoo_env(env_id: str) -> Callable[..., Any] | None:
    """The parallel form if there is one, since that moves all agents in one step."""
    module = MODULES.get(env_id.partition("/")[0])
    if module:
        import_extra(module, "pettingzoo")
    if not (pettingzoo := sys.modules.get("pettingzoo")):  # the user's module may have registered the id
        return None
    specs = getattr(pettingzoo, "aec_registry", {}) | getattr(pettingzoo, "parallel_registry", {})
    for spelling in (env_id, "-v".join(env_id.rsplit("_v", 1))):
        if spelling in specs:
            return functools.partial(_make, specs[spelling])
    if module:
        raise unknown("env", env_id, specs)
    return None


def _make(spec: Any, /, **arguments: Any) -> Any:
    try:
        return spec.make(**arguments)
    except ImportError as error:
        raise UsageError(f"{spec.id} cannot be built here: {error}") from error
    except TypeError as error:  # its entry points take any keywords, so a wrong one shows only now
        if "keyword argument" in str(error):
            raise UsageError(f"{spec.id}: {error}") from error
        raise
