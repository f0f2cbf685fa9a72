"""Makes a `Config` from layers of settings: the algorithm's defaults, under a preset, under the user's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from a3c.algorithms import Algorithm, built_in_settings
from a3c.config import parsers, presets
from a3c.config.common import CommonSettings
from a3c.config.fields import Setting, by_field_name, read_values, settings_of
from a3c.config.lookup import find_algorithm, find_algorithm_if_installed
from a3c.config.settings import BEFORE_THEY_EXISTED, Config, all_settings, refuse_unknown
from a3c.errors import UsageError

Layer = Mapping[str, Any]
DEFAULT_STEPS = 1_000_000


def resolve(*layers: Layer, chosen: Layer | None = None, cores: int = 1) -> Config:
    """The config of a new run on a machine with that many cores.

    `chosen` is what `--algo auto` changes in the algorithm's defaults.
    """
    given = merge(*layers)
    algo = algo_of(given)
    check_names(given, algo)
    if not any(map(given.get, ("env", "program", "tasks", "stages"))):
        raise UsageError("no environment: give one, for example --env CartPole-v1, or a --program")
    algorithm = find_algorithm_if_installed(algo)
    typed, env = str(given.get("preset", "auto")), str(given.get("env", "")).strip()
    preset = presets.choose(typed, env, only_if_needed=algorithm.is_chosen_later)
    if parsers.name(typed) == "auto" and _value_of("self_play", given):
        preset = presets.SELF_PLAY
    tuned = {"steps": DEFAULT_STEPS, **algorithm.defaults, **(chosen or {}), **presets.settings(preset, algo)}
    if given.get("time_limit"):  # a time limit alone means that much time, not the preset's step budget
        tuned["steps"] = None
    steps = _value_of("steps", merge(tuned, _limits_of_last_stage(given), given))
    workers = count_workers(_value_of("workers", given), _value_of("serial", given), cores)
    tuned = presets.fitted(tuned, steps, workers)
    config = _configure(algorithm, merge(tuned, _limits_of_last_stage(given), given, {"preset": preset}))
    wants_own_units = "normalize_rewards" in given and not config.normalize_rewards
    if wants_own_units and "reward_scale" not in given:  # a default scale is meant for normalised rewards
        return override(config, {"reward_scale": 1.0})
    return config


def revise(stored: Layer, *changes: Layer) -> Config:
    """The config of a run that resumes, from the settings that it stored."""
    algo, limits = algo_of(stored), _limits_of_last_stage(merge(*changes))
    revised = merge(BEFORE_THEY_EXISTED, stored, limits, *changes)
    if algo_of(revised) != algo and find_algorithm_if_installed(algo_of(revised)).is_chosen_later:
        revised["algo"] = algo  # the choice was made when the run began
    _refuse_change("algo", algo, algo_of(revised))
    try:
        check_names(stored, algo)
    except UsageError as error:
        raise UsageError(f"in the run's config.toml: {error}") from error
    check_names(revised, algo)
    algorithm = find_algorithm_if_installed(algo)
    if parsers.name(str(revised.get("preset", "auto"))) == "auto":
        revised["preset"] = stored.get("preset", "auto")
    config = _configure(algorithm, revised)
    fixed = {name: setting for name, setting in known_settings(algorithm).items() if setting.fixed}
    for name, before in read_values(fixed, merge(BEFORE_THEY_EXISTED, stored)).items():
        _refuse_change(name, before, all_settings(config)[name])
    tasks = _value_of("tasks", stored)
    _refuse_change("the list of tasks", [task.name for task in tasks], [task.name for task in config.tasks])
    return config


def override(config: Config, *changes: Layer) -> Config:
    """Changes common settings without importing the algorithm, for those who only act."""
    common = {name: getattr(config, name) for name in settings_of(CommonSettings)}
    return dataclasses.replace(config, **merge(common, *changes))


def merge(*layers: Layer) -> dict[str, Any]:
    """One mapping by field name. Env arguments merge key by key."""
    merged: dict[str, Any] = {}
    for layer in map(_flatten, layers):
        for name in {"env_args", "eval_env_args"} & merged.keys() & layer.keys():
            try:
                layer[name] = parsers.keywords(merged[name]) | parsers.keywords(layer[name])
            except ValueError as error:
                raise UsageError(f"{name}: {error}") from error
        # Each takes the place of the other in the layers below.
        if layer.get("program") and merged.get("env"):
            merged |= {"env": "", "env_args": {}, "eval_env_args": {}}
        if layer.get("env") and merged.get("program"):
            merged["program"] = None
        merged |= layer
    return merged


def count_workers(asked: int | None, serial: bool, cores: int) -> int:
    if asked is not None:
        return asked
    return 1 if serial else cores


def algo_of(settings: Layer) -> str:
    return str(_value_of("algo", settings))


def known_settings(algorithm: Algorithm) -> dict[str, Setting]:
    """All that a run of this algorithm accepts, whether or not it uses them."""
    return settings_of(Config) | settings_of(algorithm.settings)


def check_names(settings: Layer, algo: str) -> None:
    """A setting of another built-in algorithm is no mistake in spelling, so it passes, to be warned of."""
    if not settings.keys() - settings_of(Config).keys():
        return
    known = known_settings(find_algorithm(algo))
    if settings.keys() - known.keys():
        refuse_unknown(settings, known | built_in_settings())


def _value_of(name: str, settings: Layer) -> Any:
    return read_values({name: settings_of(Config)[name]}, settings)[name]


def _configure(algorithm: Algorithm, values: Layer) -> Config:
    """From common settings and the algorithm's own, side by side as users give them."""
    known, own = settings_of(Config), settings_of(algorithm.settings)
    read_values(known | own, values)  # to report the problems of both kinds together
    checked = algorithm.read_settings(values)
    fields = {name: value for name, value in values.items() if name in known and name not in own}
    extra = {}
    for name, declared in own.items():
        value = getattr(checked, name)
        inherited_by_config = issubclass(Config, declared.group)
        if not inherited_by_config:
            extra[name] = value
        # A rule that declares its own `epochs` may still read `config.epochs`, and must not get a default.
        if name in known and known[name].accepts(value):
            fields[name] = value
    config = Config(**fields, head=algorithm.head, extra_settings=extra)
    algorithm.check_config(config)
    return config


def _limits_of_last_stage(given: Layer) -> dict[str, Any]:
    """No stage follows the last, so its limits are the run's."""
    stages = _value_of("stages", given)
    if not stages:
        return {}
    limits = {"steps": stages[-1].until_steps, "target_return": stages[-1].until_return}
    return {name: limit for name, limit in limits.items() if limit is not None}


def _flatten(layer: Layer) -> dict[str, Any]:
    """A layer may be the fields of a whole `Config`, two of which follow from its algorithm."""
    settings = by_field_name(layer)
    settings.pop("head", None)
    for name, declared in settings_of(CommonSettings).items():
        if name in settings and declared.is_turned_off_by(settings[name]):
            settings[name] = None
    if isinstance(settings.get("extra_settings"), Mapping):
        for name, value in settings.pop("extra_settings").items():
            given_beside_it = name in settings and name not in settings_of(Config)
            if not given_beside_it:
                settings[name] = value
    return settings


def _refuse_change(name: str, before: object, after: object) -> None:
    if before != after:
        stored = "unset" if before is None else repr(before)
        raise UsageError(f"{name} cannot change when a run resumes: it is {stored}, not {after!r}")
