"""Layers settings: defaults < the algorithm's defaults < preset < the user's own.

A preset is a TOML file in presets/. `envs` is a pattern for the ids that choose it, and a table
named after an algorithm holds what applies to that algorithm alone.
"""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any

from a3c.config import parsers
from a3c.config.settings import ALGORITHMS, Config, canonical, settings_of
from a3c.errors import UsageError, unknown

DEFAULT_STEPS = 1_000_000


def names() -> list[str]:
    files = (file.name for file in resources.files(__package__).joinpath("presets").iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


def resolve(*layers: Mapping[str, Any]) -> Config:
    """The config for the user's layers of settings, of which later ones win."""
    own = functools.reduce(_overlay, map(canonical, layers), dict[str, Any]())
    if not own.get("env"):
        raise UsageError("no environment: give one, for example --env CartPole-v1")
    algo = str(own.get("algo", Config.algo)).strip().lower()
    preset = _choose(str(own.get("preset", "auto")), str(own["env"]).strip())
    tuned = _for_algorithm(_read("none"), algo) | _for_algorithm(_read(preset), algo)
    # A time limit alone means that much time, not the preset's step budget.
    tuned["steps"] = None if own.get("time_limit") else tuned.get("steps", DEFAULT_STEPS)
    return Config.from_dict(_overlay(tuned, own) | {"preset": preset})


def revise(saved: Config, *layers: Mapping[str, Any]) -> Config:
    """The config of a run that resumes with these changes."""
    revised = Config(**functools.reduce(_overlay, map(canonical, layers), vars(saved)))
    if revised.preset == "auto":
        revised = dataclasses.replace(revised, preset=saved.preset)
    for name, setting in settings_of(Config).items():
        before, after = getattr(saved, name), getattr(revised, name)
        if setting.fixed and before != after:
            raise UsageError(f"{name} cannot change when a run resumes: it is {before!r}, not {after!r}")
    return revised


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**under, **over}
    for name in {"env_args", "eval_env_args"} & under.keys() & over.keys():
        try:
            merged[name] = parsers.keywords(under[name]) | parsers.keywords(over[name])
        except ValueError as error:
            raise UsageError(f"{name}: {error}") from error
    return merged


def _choose(typed: str, env: str) -> str:
    preset = parsers.name(typed)
    if preset == "auto":
        return next((name for name in names() if re.fullmatch(_read(name).get("envs", ""), env)), "none")
    if preset not in names():
        raise unknown("preset", typed, names())
    return preset


def _read(preset: str) -> dict[str, Any]:
    return tomllib.loads(
        resources.files(__package__).joinpath("presets").joinpath(f"{preset}.toml").read_text("utf-8")
    )


def _for_algorithm(preset: dict[str, Any], algo: str) -> dict[str, Any]:
    general = {name: value for name, value in preset.items() if name not in (*ALGORITHMS, "envs")}
    return general | dict(preset.get(algo, {}))
