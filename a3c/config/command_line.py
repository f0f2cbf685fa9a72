"""Settings as the words of a command line."""

from collections.abc import Collection, Mapping
from typing import Any

from a3c.config.settings import Config, all_settings, plain_settings

REPEATED = {
    "env_args": "KEY=VALUE",
    "eval_env_args": "KEY=VALUE",
    "wrappers": "MODULE:NAME",
    "stages": "TABLE",
    "tasks": "TABLE",
    "groups": "NAME=AGENTS",
}


def flag_of(name: str) -> str:
    if name in REPEATED:  # each use of the flag gives one item
        name = name.removesuffix("s")
    return "--" + name.replace("_", "-")


def as_flags(config: Config, names: Collection[str]) -> list[str]:
    """Words that set these settings as the config has them."""
    turned_off = {name: "none" for name, value in all_settings(config).items() if value is None}
    return flags_for(
        {name: value for name, value in (turned_off | plain_settings(config)).items() if name in names}
    )


def flags_for(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(flag_of(name if value else f"no_{name}"))
        elif name in REPEATED:
            words += [word for item in value for word in (flag_of(name), item)]
        elif isinstance(value, tuple):
            words += [flag_of(name), *map(str, value)]
        else:
            words += [flag_of(name), str(value)]
    return words
