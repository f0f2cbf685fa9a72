"""Flags from the config's fields, and an argument parser whose errors name the nearest valid flag."""

import argparse
import dataclasses
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

from a3c.algorithms import NAMES, built_in_settings
from a3c.config import parsers
from a3c.config.command_line import REPEATED, flag_of
from a3c.config.common import CommonSettings
from a3c.config.fields import Setting, settings_of
from a3c.config.lookup import find_algorithm, find_algorithm_if_installed
from a3c.config.other_names import OUR_NAMES
from a3c.config.settings import Config
from a3c.errors import UsageError, unknown

SETTING = "setting:"  # marks settings among the parsed arguments, so that their names cannot collide
ENV_SETTINGS = ("env", "program", "env_args", "wrappers")
PLACEHOLDERS: dict[object, str] = {
    parsers.count: "N",
    parsers.number: "X",
    parsers.seconds: "TIME",
    parsers.widths: "N",
    parsers.command: "COMMAND",
    parsers.address: "HOST:PORT",
}


class Parser(argparse.ArgumentParser):
    """The arguments of one command, some of which are settings. Bad ones raise `UsageError`."""

    def __init__(self, command: str, description: str, **options: Any) -> None:
        super().__init__(
            f"a3c {command}",
            description=description,
            allow_abbrev=False,
            formatter_class=_Formatter,
            **options,
        )
        self._algo: str | None = None

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):
            message += " (put quotes around a value that has spaces)"
        raise UsageError(f"{message}; see {self.prog} --help")

    def add_settings(self, names: Collection[str]) -> None:
        for name in names:
            setting = settings_of(Config)[name]
            self._add_setting(self, name, setting, listed=True, with_default=not setting.basic)

    def add_trust(self) -> None:
        text = "the module:name or the program of a task or a stage; repeatable"
        self.add_argument("--trust", action="append", default=[], metavar="NAME", help=text)

    def add_all_settings(self, algo: str | None, words: Sequence[str], *, list_fixed: bool = True) -> None:
        """Those of any run, and those of the algorithm that the command names, which are always listed."""
        self._algo, list_all = algo, "--help-all" in words
        own = _own_settings(algo) if algo else {}
        if list_all:
            self.epilog = f"Defaults are those of --algo {algo or Config.algo}. A preset may change them."
        self._add_groups(
            _with_defaults_of(algo, settings_of(Config)) | own, own, list_all=list_all, list_fixed=list_fixed
        )
        if list_all or self._unknown_flags(words):  # only then, since loading every algorithm takes a while
            added = settings_of(Config) | own
            others = {name: setting for name, setting in built_in_settings().items() if name not in added}
            self._add_groups(others, {}, list_all=list_all, list_fixed=list_fixed)

    def _add_groups(
        self, settings: dict[str, Setting], own: Collection[str], *, list_all: bool, list_fixed: bool
    ) -> None:
        algo = self._algo
        groups: dict[str, Any] = {}
        for name, setting in settings.items():
            title = f"Settings of --algo {algo}" if name in own else str(setting.group.__doc__).rstrip(".")
            if title not in groups:
                groups[title] = self.add_argument_group(title)
            listed = list_all or name in own or (setting.basic and not (algo and _of_an_algorithm(name)))
            listed = listed and (list_fixed or not setting.fixed)
            with_default = list_all or name in own
            self._add_setting(groups[title], name, setting, listed=listed, with_default=with_default)

    def read(self, words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The command's own arguments, and apart from them the settings that were given."""
        if unknown_flags := self._unknown_flags(words):
            if self._algo:
                find_algorithm(self._algo)  # if its module is missing, that is why its flag is unknown
            typed_flag = unknown_flags[0]
            ours = flag_of(OUR_NAMES.get(typed_flag[2:].replace("-", "_"), ""))
            if ours != "--" and ours in self._flags():
                raise UsageError(f"unknown flag {typed_flag!r}; did you mean {ours!r}?")
            raise unknown("flag", typed_flag, self._flags())
        arguments = self.parse_args(tidy(words))
        given = [name for name in vars(arguments) if name.startswith(SETTING)]
        return arguments, {name.removeprefix(SETTING): getattr(arguments, name) for name in given}

    def _flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    def _unknown_flags(self, words: Sequence[str]) -> list[str]:
        given, known = (
            [word.partition("=")[0] for word in tidy(words) if word.startswith("--")],
            self._flags(),
        )
        return [flag for flag in given if flag not in known]

    @staticmethod
    def _add_setting(group: Any, name: str, setting: Setting, *, listed: bool, with_default: bool) -> None:
        options = _options(name, setting)
        options["help"] = _help(name, setting, with_default=with_default) if listed else argparse.SUPPRESS
        try:
            group.add_argument(flag_of(name), dest=SETTING + name, default=argparse.SUPPRESS, **options)
        except argparse.ArgumentError as error:
            raise UsageError(
                f"a setting cannot be named {name}: this command has that flag itself"
            ) from error


def typed(parse: Callable[[Any], Any], **limits: Any) -> Callable[[str], Any]:
    """An argparse `type` that reads a value as a setting's would be read."""

    def read(text: str) -> Any:
        try:
            return Setting(parse, **limits).read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return read


class _Formatter(argparse.HelpFormatter):
    """Keeps the usage line to the arguments that are required."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=26)

    def add_usage(self, usage: str | None, actions: Any, groups: Any, prefix: str | None = None) -> None:
        needed = [action for action in actions if action.required]
        super().add_usage(usage, needed, [], prefix)  # the flags are listed below; twice would bury them


def _own_settings(algo: str) -> dict[str, Setting]:
    return _with_defaults_of(algo, settings_of(find_algorithm_if_installed(algo).settings))


def _with_defaults_of(algo: str | None, settings: dict[str, Setting]) -> dict[str, Setting]:
    defaults = find_algorithm_if_installed(algo).defaults if algo else {}
    changed = {
        name: dataclasses.replace(settings[name], default=defaults[name])
        for name in settings.keys() & defaults
    }
    return settings | changed


def _of_an_algorithm(name: str) -> bool:
    return name not in settings_of(CommonSettings)


def _help(name: str, setting: Setting, *, with_default: bool) -> str:
    text = setting.help
    if name == "algo":
        text = f"{', '.join(NAMES)} or module:name"
    if setting.choices:
        text += f": {', '.join(map(str, setting.choices))}"
    if with_default and (default := _default_text(setting)):
        text += f" ({default})"
    return text.strip(": ").replace("%", "%%")


def _default_text(setting: Setting) -> str:
    """Empty for an optional setting whose help says what happens without it."""
    default = setting.default
    if isinstance(default, bool):
        return "on" if default else "off"
    if default in (None, "", (), {}):
        return "" if re.search(r"default|unset|\)$", setting.help) else "none"
    return " ".join(map(str, default)) if isinstance(default, tuple) else str(default)


def _options(name: str, setting: Setting) -> dict[str, Any]:
    if setting.parse is parsers.switch:
        return {"action": argparse.BooleanOptionalAction}
    if name in REPEATED:
        return {"action": "append", "metavar": REPEATED[name]}
    nargs = "+" if setting.parse is parsers.widths else None
    return {"metavar": PLACEHOLDERS.get(setting.parse, "NAME"), "nargs": nargs}


def tidy(words: Sequence[str]) -> list[str]:
    """Accept `_` in a flag, and values that argparse would take for one: -1e2, or an sbatch option."""
    result: list[str] = []
    for word in words:
        flag = result[-1] if result and re.fullmatch(r"--[\w-]+", result[-1]) else ""
        if flag.endswith("sbatch") or (flag and re.match(r"-\.?\d", word)):
            result[-1] += f"={word}"
        else:
            result.append(re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word))
    return result
