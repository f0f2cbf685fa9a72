"""The exceptions that callers can catch, and the wording that bad input shares."""

import difflib
import importlib
import re
from collections.abc import Iterable
from types import ModuleType


class UsageError(ValueError):
    """Bad input. The message names the cause; the command line exits with status 2."""


class RunFailed(RuntimeError):
    """Training or evaluation could not go on. The command line exits with status 1."""


class ProgramEnded(RuntimeError):
    """A simulator's program exited, or was killed, before it answered. No traceback explains that."""


class UnsupportedOperation(NotImplementedError):
    """A policy was asked for a gradient that it cannot give."""


class NonFinite(ArithmeticError):
    """A gradient or delta held NaN or infinity, and was not applied."""


class ProtocolError(ValueError):
    """Bytes from another process are not a valid message."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest valid one."""
    by_lowercase = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5)
    if nearest:
        return UsageError(f"unknown {kind} {name!r}; did you mean {by_lowercase[nearest[0]]!r}?")
    choices = f"; choose from {', '.join(by_lowercase.values())}" if 0 < len(by_lowercase) <= 12 else ""
    return UsageError(f"unknown {kind} {name!r}{choices}")


def printable(text: str) -> str:
    """Another machine's words must not steer our terminal or forge a line of the log."""
    return "".join(character if character.isprintable() else " " for character in text)


def escape_control_codes(text: str) -> str:
    """For text of several lines. An env's exception may hold colour codes, which would steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda code: f"\\x{ord(code[0]):02x}", text)


def missing_extra(what: str, extra: str) -> UsageError:
    return UsageError(f"{what} needs the {extra} extra: in a clone of a3c, run pip install '.[{extra}]'")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra) from error
