"""Flags from the config's fields, and an argument parser whose errors name the nearest valid flag."""

import argparse
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

from a3c.config import parsers
from a3c.config.settings import GROUPS, Config, Setting, settings_of
from a3c.errors import UsageError, unknown

ENV_SETTINGS = ("env", "env_args", "wrappers")
REPEATED = {"env_args": "KEY=VALUE", "eval_env_args": "KEY=VALUE", "wrappers": "MODULE:NAME"}
PLACEHOLDERS: dict[object, str] = {
    parsers.count: "N",
    parsers.number: "X",
    parsers.seconds: "TIME",
    parsers.widths: "N",
    parsers.address: "HOST:PORT",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(
            f"a3c {command}", description=description, allow_abbrev=False, formatter_class=_Formatter
        )
        self._settings: list[str] = []

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")

    def add_settings(
        self, names: Collection[str] | None = None, *, listed: Callable[[Setting], bool] = bool
    ) -> None:
        """Flags for these settings, or for all. A flag that is not given leaves no value."""
        for kind in GROUPS:
            group = self if names else self.add_argument_group(kind.__doc__)
            for name, setting in settings_of(kind).items():
                if names is None or name in names:
                    options = _options(name, setting, listed=listed(setting))
                    group.add_argument(_flag(name), dest=name, default=argparse.SUPPRESS, **options)
                    self._settings.append(name)

    def read(self, words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The command's own arguments, and apart from them the settings."""
        words = _tidy(words)
        flags = [flag for action in self._actions for flag in action.option_strings]
        for word in words:
            if word.startswith("--") and (flag := word.partition("=")[0]) not in flags:
                raise unknown("flag", flag, flags)
        arguments = self.parse_args(words)
        return arguments, {name: vars(arguments)[name] for name in self._settings if name in arguments}


def as_flags(config: Config, names: Collection[str]) -> list[str]:
    """Command-line words that set these settings as the config has them."""
    words = []
    for name, value in config.to_dict().items():
        if name not in names:
            continue
        if isinstance(value, bool):
            words.append(_flag(name if value else f"no_{name}"))
        elif name in REPEATED:
            words += [word for item in value for word in (_flag(name), item)]
        else:
            words += [_flag(name), *map(str, value if isinstance(value, tuple) else [value])]
    return words


def typed(parse: Callable[[Any], Any], **limits: Any) -> Callable[[str], Any]:
    """An argparse `type` that reads a value as a setting's would be read."""

    def read(text: str) -> Any:
        try:
            return Setting(parse, "", **limits).read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return read


class _Formatter(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=26)

    def add_usage(self, usage: str | None, actions: Any, groups: Any, prefix: str | None = None) -> None:
        needed = [action for action in actions if action.required]
        super().add_usage(usage, needed, [], prefix)  # the flags are listed below; twice would bury them


def _flag(name: str) -> str:
    return "--" + (name.removesuffix("s") if name in REPEATED else name).replace("_", "-")


def _options(name: str, setting: Setting, *, listed: bool) -> dict[str, Any]:
    default = getattr(Config, name, None)
    text = setting.help + (f": {', '.join(setting.choices)}" if setting.choices else "")
    if isinstance(default, int | float) and default is not False and not setting.common:
        text += f" ({default})"
    options: dict[str, Any] = {"help": text.replace("%", "%%") if listed else argparse.SUPPRESS}
    if setting.parse is parsers.switch:
        return options | {"action": argparse.BooleanOptionalAction}
    if name in REPEATED:
        return options | {"action": "append", "metavar": REPEATED[name]}
    nargs = "+" if setting.parse is parsers.widths else None
    return options | {"metavar": PLACEHOLDERS.get(setting.parse, "NAME"), "nargs": nargs}


def _tidy(words: Sequence[str]) -> list[str]:
    """Accept `_` in a flag, and values that argparse would take for one: -1e2, or an sbatch option."""
    tidy: list[str] = []
    for word in words:
        flag = tidy[-1] if tidy and re.fullmatch(r"--[\w-]+", tidy[-1]) else ""
        if flag.endswith("sbatch") or (flag and re.match(r"-\.?\d", word)):
            tidy[-1] += f"={word}"
        else:
            tidy.append(re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word))
    return tidy
