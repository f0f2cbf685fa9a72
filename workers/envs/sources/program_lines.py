"""The lines that a program writes, as docs/programs.md gives them. Every error quotes its line."""

import math
import re
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.arrays import Array
from a3c.data.spaces import MAX_ACTION_OUTPUTS
from a3c.errors import UsageError, printable
from a3c.workers.envs.results import StepResult

MAX_OBSERVATIONS = 500_000
QUOTED_LENGTH = 120
# Fortran's exponent has a D, or with three digits no letter at all: 1.0-100.
NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[ed]([-+]?\d+)|([-+]\d{3}))?", re.ASCII)
NOT_A_NUMBER = re.compile(r"[-+]?nan(\(\w*\))?|\*+")  # Fortran prints stars for what does not fit its field
TRUTH = {"t": True, "true": True, "f": False, "false": False}


class BadLine(UsageError):
    """A line that breaks the protocol."""

    def __init__(self, problem: str, line: str) -> None:
        super().__init__(f"{problem}; the program wrote {quoted(line)}")
        self.line = line


class TooFewNumbers(BadLine):
    """The rest may be on the next line."""


def quoted(line: str) -> str:
    line = " ".join(printable(line[: 10 * QUOTED_LENGTH]).split())
    return f'"{line}"' if len(line) <= QUOTED_LENGTH else f'"{line[:QUOTED_LENGTH]}..."'


def read_observations(line: str) -> int:
    [count] = _whole_numbers(_counted(_after("observations", line), 1, "N", line), line)
    if not 1 <= count <= MAX_OBSERVATIONS:
        raise BadLine(f"a program may have 1 to {MAX_OBSERVATIONS:,} observations", line)
    return count


def read_actions(line: str) -> Space[Any]:
    kind, *words = _after("actions", line) or [""]
    if kind.lower() == "discrete":
        choices = _whole_numbers(words, line)
        if not choices or min(choices) < 1 or sum(choices) > MAX_ACTION_OUTPUTS:
            how = 'give each discrete action its number of choices, as in "discrete 8" for 0 to 7'
            raise BadLine(f"{how}, and {MAX_ACTION_OUTPUTS:,} at most in all", line)
        return spaces.Discrete(choices[0]) if len(choices) == 1 else spaces.MultiDiscrete(choices)
    if kind.lower() != "continuous":
        raise BadLine('actions are "discrete" or "continuous"', line)
    bounds = _numbers(words, line)
    if not bounds.size or bounds.size % 2:
        raise TooFewNumbers("each continuous action needs a pair of numbers, LOW HIGH", line)
    if not (bounds[::2] < bounds[1::2]).all():
        raise BadLine("each LOW must be below its HIGH, in the order LOW HIGH LOW HIGH ...", line)
    return spaces.Box(bounds[::2], bounds[1::2], dtype=np.float64)


def read_start(line: str, observations: int) -> Array:
    return _numbers(_counted(_after("start", line), observations, "the observations", line), line)


def read_result(line: str, observations: int) -> StepResult:
    words, info = _after("result", line), {}
    if "=" in line:
        words = re.sub(r"\s*=\s*", "=", " ".join(words)).split()
        while words and "=" in words[-1]:
            name, _, value = words.pop().partition("=")
            number = _number(value)
            info[name] = value if number is None else number
    reward, terminated, truncated, *rest = _counted(
        words, 3 + observations, f"REWARD TERMINATED TRUNCATED and {observations} observations", line
    )
    numbers = _numbers([reward, *rest], line)
    return numbers[1:], float(numbers[0]), _flag(terminated, line), _flag(truncated, line), info


def is_numbers(line: str) -> bool:
    words = line.split()
    return bool(words) and _number(words[0]) is not None


def _after(kind: str, line: str) -> list[str]:
    words = line.split()
    if len(words) < 2 or words[1].lower() != kind:
        raise BadLine(f'expected a line that begins with "a3c {kind}"', line)
    return words[2:]


def _counted(words: list[str], count: int, what: str, line: str) -> list[str]:
    if len(words) == count:
        return words
    # A word that is no number, such as "1,2", is the likelier cause of a wrong count, so it is named first.
    _numbers([word for word in words if word.lower().strip(".") not in TRUTH], line)
    kind = TooFewNumbers if len(words) < count else BadLine
    raise kind(f"expected {count} values ({what}), but there are {len(words)}", line)


def _numbers(words: list[str], line: str) -> Array:
    joined = "".join(words)
    if joined.isascii() and "_" not in joined:  # Python's float would take 1_0 for 10
        try:
            return np.array(list(map(float, words)))
        except ValueError:
            pass
    numbers = list(map(_number, words))
    if None in numbers:
        word = words[numbers.index(None)]
        if re.fullmatch(r"[-+]?\d*,\d+([ed][-+]?\d+)?", word.lower()):
            raise BadLine(f"{quoted(word)} has a decimal comma; print a point, as under LC_NUMERIC=C", line)
        raise BadLine(f"{quoted(word)} is not a number; put spaces, and nothing else, between numbers", line)
    return np.array(numbers)


def _number(word: str) -> float | None:
    word = word.lower()
    if match := NUMBER.fullmatch(word):
        return float(f"{match[1]}e{match[2] or match[3] or 0}")
    if re.fullmatch(r"[-+]?inf(inity)?", word):
        return float(word)
    return math.nan if NOT_A_NUMBER.fullmatch(word) else None


def _whole_numbers(words: list[str], line: str) -> list[int]:
    numbers = _numbers(words, line).tolist()
    if not all(number.is_integer() for number in numbers):
        raise BadLine("expected whole numbers", line)
    return list(map(int, numbers))


def _flag(word: str, line: str) -> bool:
    if word in ("0", "1"):
        return word == "1"
    if (truth := TRUTH.get(word.lower().strip("."))) is not None:
        return truth
    if (number := _numbers([word], line)[0]) not in (0, 1):
        raise BadLine(
            f"TERMINATED and TRUNCATED, which follow the reward, must be 0 or 1, not {word:.20}", line
        )
    return bool(number)
