"""The seeds and the grid of a sweep, as people type them."""

import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from a3c.config.fields import by_field_name
from a3c.config.settings import Config, all_settings
from a3c.errors import UsageError

MAX_RUNS = 1000
MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Axis:
    """One `--grid`: a setting, or with a `key` one env argument, and the values that it takes."""

    setting: str
    key: str
    values: list[str]

    def layer(self, value: str) -> dict[str, Any]:
        return {self.setting: [f"{self.key}={value}"] if self.key else value}

    def describe(self, config: Config) -> str:
        """By the value as it was read, so that 1e-3 and 0.001 name the same folder."""
        if self.key:
            return f"{self.setting.removesuffix('_args')}.{self.key}={vars(config)[self.setting][self.key]}"
        value = all_settings(config).get(self.setting)
        return f"{self.setting}={'x'.join(map(str, value)) if isinstance(value, tuple) else value}"


def read_seeds(typed: str) -> list[int]:
    """`5` is the seeds 1 to 5. `3-7` and `1,4,9` are those."""
    text = typed.replace(" ", "")
    seeds: dict[int, None] = {}
    for part in [f"1-{text}"] if text.isdecimal() else text.rstrip(",").split(","):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part)
        if not match or not (own := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ValueError(
                f"{typed!r} is not a count such as 5, a range such as 6-10, or a list such as 1,4,9"
            )
        if len(own) > MAX_RUNS:
            raise ValueError(f"a sweep has {MAX_RUNS:,} runs at most")
        seeds |= dict.fromkeys(own)
    return list(seeds)


def read_axis(typed: str) -> Axis:
    """`lr=1e-3,3e-4`, `hidden=64x64,256x256` or `env.gravity=-10,-5`. A comma within brackets stays."""
    name, equals, text = typed.partition("=")
    first, _, key = name.strip().lstrip("-").partition(".")
    values = [""]
    for character in text:
        is_open = sum(map(values[-1].count, "([{")) > sum(map(values[-1].count, ")]}"))
        if character == "," and not is_open:
            values.append("")
        else:
            values[-1] += character
    values = [value.strip() for value in values]
    if not (first and equals and all(values)):
        raise ValueError(f"{typed!r} is not of the form NAME=VALUE,VALUE")
    if any(re.match(r"0\d", value) for value in values[1:]):
        raise ValueError(f"{typed!r} is ambiguous, as a comma separates values; write 1,000 as 1000")
    [setting] = by_field_name({first: None})
    if key and setting in ("env", "eval_env"):
        setting += "_args"
    if bool(key) != setting.endswith("env_args"):
        raise ValueError(f"in {typed!r}, name an env argument as in env.gravity=-10,-5")
    if setting == "seed":
        raise ValueError("give the seeds with --seeds")
    return Axis(setting, key, values)


def points(axes: Sequence[Axis], seeds: int) -> list[list[dict[str, Any]]]:
    """Each combination of the values, as layers of settings."""
    if (runs := seeds * math.prod(len(axis.values) for axis in axes)) > MAX_RUNS:
        raise UsageError(f"that is {runs:,} runs, and a sweep has {MAX_RUNS:,} at most")
    for axis, other in itertools.combinations(axes, 2):
        if (axis.setting, axis.key) == (other.setting, other.key):
            raise UsageError(f"--grid names {axis.key or axis.setting} twice; give all of its values at once")
    return [list(layers) for layers in itertools.product(*(map(axis.layer, axis.values) for axis in axes))]


def folder_name(axes: Sequence[Axis], config: Config) -> str:
    """Empty without a grid. A name that a shell, Slurm or a disk might misread is cut, and gets a hash."""
    text = ",".join(sorted(axis.describe(config) for axis in axes))
    plain = re.sub(r"[^A-Za-z0-9_.,=+-]", "-", text)[:MAX_NAME_LENGTH]
    return (
        plain if plain == text else f"{plain}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"
    )
