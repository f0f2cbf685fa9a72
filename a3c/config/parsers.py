"""Setting values as people type them. Flags, TOML and keywords all pass through these parsers."""

import ast
import contextlib
import json
import math
import numbers
import os
import re
import shlex
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?"
_MAGNITUDES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS = {"true": True, "false": False, "inf": math.inf, "-inf": -math.inf}


def count(value: object) -> int:
    """A whole number: 1000000, 1e6, 1_000_000, 1,000,000 or 1M."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0:
        return int(value)  # type: ignore[call-overload, no-any-return]
    typed = str(value).strip().lower().replace("_", "")
    if re.fullmatch(r"\d{1,3}[.,]\d{3}", typed):
        raise ValueError(f"{value!r} is ambiguous; write it without the separator")
    if re.fullmatch(r"\d{1,3}(,\d{3})+", typed):
        typed = typed.replace(",", "")
    match = re.fullmatch(_NUMBER + "([kmgb]?)", typed)
    exact = Decimal(match[1]) * _MAGNITUDES[match[2]] if match else None
    if exact is None or exact != int(exact):
        raise ValueError(f"{value!r} is not a whole number such as 500, 1e6 or 1M")
    return int(exact)


def number(value: object) -> float:
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{value!r} is not a finite number such as 0.5 or 3e-4")
    return result


def seconds(value: object) -> float:
    match = re.fullmatch(_NUMBER + "(s|m|min|h|d|)", str(value).strip().lower().replace("_", ""))
    if not match:
        raise ValueError(f"{value!r} is not a time such as 90, 30s, 15m or 2h")
    return float(match[1]) * _SECONDS[match[2]]


def switch(value: object) -> bool:
    try:
        return _TRUTH[str(value).strip().lower()]
    except KeyError:
        raise ValueError(f"{value!r} is neither true nor false") from None


def text(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{value!r} is not text")
    return str(os.fspath(value)).strip()


def name(value: object) -> str:
    """A built-in name in any case, or a ``module:callable`` as typed."""
    typed = text(value)
    return typed if ":" in typed else typed.lower().replace("_", "-")


def texts(value: object) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list | tuple) else [value]))


def widths(value: object) -> tuple[int, ...]:
    """Layer widths: ``64 64``, ``64,64``, ``64x64`` or a list."""
    typed = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return tuple(count(part) for part in re.split(r"[\s,x\[\]()]+", typed) if part)


def literal(typed: str) -> Any:
    """A Python literal, or a JSON list or object, where the text is one; else the text itself."""
    try:
        return _WORDS[typed] if typed in _WORDS else ast.literal_eval(typed)
    except (ValueError, SyntaxError, TypeError):
        if typed.startswith(("[", "{")):
            with contextlib.suppress(ValueError):  # NaN and Infinity are not JSON, and could not be stored
                return ast.literal_eval(repr(json.loads(typed)))
        return typed


def command(value: object) -> str:
    """A program and its arguments, quoted as for a shell, or a list of those words."""
    typed = shlex.join(texts(value)) if isinstance(value, list | tuple) else text(value)
    if not shlex.split(typed):
        raise ValueError("the command is empty")
    return typed


def keywords(value: object) -> dict[str, Any]:
    """Keyword arguments, from a table or from ``KEY=VALUE`` texts."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if type(literal(repr(item))) is not type(item):
                raise ValueError(f"{key} is a {type(item).__name__}, which cannot be saved; use a factory")
        return {text(key): item for key, item in value.items()}
    pairs = [pair.partition("=") for pair in texts(value)]
    for key, equals, _ in pairs:
        if not (key and equals):
            raise ValueError(f"{key!r} is not of the form KEY=VALUE")
    return {key.strip(): literal(item.strip()) for key, _, item in pairs}


def keywords_as_texts(arguments: Mapping[str, Any]) -> list[str]:
    """The opposite of `keywords`."""
    return [f"{key}={item!r}" for key, item in arguments.items()]


def address(value: object) -> str:
    """``HOST:PORT``, ``[IPV6]:PORT``, or a port alone for every interface."""
    typed = str(value).strip().removeprefix("tcp://")
    match = re.fullmatch(r"(?:(\[[0-9a-fA-F:.]+(?:%\w+)?\]|[\w.-]*|\*):)?(\d{1,5})", typed)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{value!r} is not HOST:PORT (an IPv6 address goes in brackets: [::1]:5555)")
    return f"{match[1] or '*'}:{int(match[2])}"


def host_and_any_port(value: object) -> str:
    """``HOST:PORT``, or a host alone, which gets port 0."""
    typed = str(value).strip().removeprefix("tcp://")
    has_port = re.search(r":\d+$", typed)
    if typed.isdigit() or typed.startswith(("*", ":", "0.0.0.0", "[::]")) or not typed:
        raise ValueError(f"{value!r} names no host that a worker could dial")
    try:
        return address(typed if has_port else f"{typed}:0")
    except ValueError:
        raise ValueError(
            f"{value!r} is not HOST:PORT or one HOST (an IPv6 address goes in brackets)"
        ) from None
