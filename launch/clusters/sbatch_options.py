"""sbatch options as people type them, and as a script's directives."""

import re
from collections.abc import Sequence

from a3c.errors import UsageError


def as_words(typed: str) -> list[str]:
    """`time=1:00:00`, `--time=1:00:00`, `--time 1:00:00` or `-t 1:00:00`, as words for sbatch."""
    if not (match := re.fullmatch(r"(?:-(\w)[= ]?|(?:--)?(\w[\w-]+)(?:[= ]|$))(.*)", typed.strip())):
        raise UsageError(f"{typed!r} is not an sbatch option such as partition=gpu")
    letter, name, value = match.groups()
    if letter:
        return [f"-{letter}", value] if value else [f"-{letter}"]
    return [f"--{name}={value}"] if value else [f"--{name}"]


def value_of(options: Sequence[str], *spellings: str) -> str | None:
    """That of the last option with one of these spellings, which is the one that sbatch takes."""
    for option in reversed(options):
        flag, _, value = "=".join(as_words(option)).partition("=")
        if flag in spellings:
            return value
    return None


def array_tasks(array: str) -> list[int]:
    """The indices that a value of `--array` names, such as `1-9:2,12%4`."""
    tasks: list[int] = []
    for part in array.partition("%")[0].split(","):
        if not (match := re.fullmatch(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d*))?)?", part)):
            raise UsageError(f"array={array} is not a list of tasks such as 1-4; --hosts sets it for you")
        tasks += range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
    return tasks


def directives(options: Sequence[str]) -> str:
    return "\n".join("#SBATCH " + " ".join(map(_quoted, as_words(option))) for option in options)


def _quoted(word: str) -> str:
    """sbatch splits a directive at spaces and cuts it at #, except within quotes; a backslash escapes."""
    if re.fullmatch(r"[\w%@:=,./+-]+", word):
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
