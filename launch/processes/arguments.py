"""Keeps a3c's own flags from envs that parse `sys.argv`."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar

_typed: ContextVar[list[str]] = ContextVar("typed")


@contextlib.contextmanager
def flags_hidden() -> Iterator[None]:
    """Child processes inherit `sys.argv`, so they see no flags either."""
    typed, sys.argv = sys.argv, sys.argv[:1]
    token = _typed.set(typed)
    try:
        yield
    finally:
        sys.argv = typed
        _typed.reset(token)


def command_as_typed() -> list[str]:
    return _typed.get(sys.argv)
