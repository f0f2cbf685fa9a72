"""Declares a setting as a field of a dataclass, and reads values against that declaration."""

import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from a3c.config import parsers
from a3c.errors import UsageError, unknown

T = TypeVar("T")
Parser = Callable[[Any], Any]
NOT_A_SETTING = {"derived": True}  # metadata for a field that users do not set
PARSERS: dict[Any, Parser] = {
    bool: parsers.switch,
    int: parsers.count,
    float: parsers.number,
    str: parsers.text,
    tuple[int, ...]: parsers.widths,
}


@dataclass(frozen=True)
class Setting:
    """How one setting is parsed, checked and described."""

    parse: Parser
    help: str = ""
    default: Any = None
    group: type = object  # the class that declares it
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    choices: tuple[str, ...] = ()
    optional: bool = False  # its type admits None, which users type as "none" or "off"
    basic: bool = False  # listed by --help, not only by --help-all
    fixed: bool = False  # a resumed run cannot change it, because its checkpoints depend on it

    def is_turned_off_by(self, typed: object) -> bool:
        if not (self.optional or self.default is None):
            return False
        word = str(typed).strip().lower()
        return typed is None or (word in ("none", "off") and word not in self.choices)

    def read(self, typed: object) -> Any:
        """The parsed value, or a `ValueError` that says what is wrong with it."""
        if self.is_turned_off_by(typed):
            return None
        value = self.parse(typed)
        if self.choices:
            value = self._choice(value)
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            if isinstance(item, int | float):
                self._check_range(item)
        return value

    def accepts(self, typed: object) -> bool:
        try:
            self.read(typed)
        except ValueError:
            return False
        return True

    def _choice(self, value: object) -> str:
        for choice in self.choices:
            if parsers.name(str(choice)) == parsers.name(str(value)):
                return choice
        raise unknown("value", str(value), map(str, self.choices))

    def _check_range(self, number: float) -> None:
        if self.positive and number <= 0:
            raise ValueError(f"must be above 0, not {number}")
        if number < self.low:
            raise ValueError(f"must be at least {self.low}, not {number}")
        if number > self.high:
            raise ValueError(f"must be at most {self.high}, not {number}")


def setting(default: T, help: str, **options: Any) -> T:
    """A dataclass field that is a flag, a key of a config file and a keyword of `a3c.train`.

    The field's type says how it is parsed. `low`, `high`, `positive` and `choices` limit its values, and with
    `fixed` a resumed run cannot change it.
    """
    metadata = {"setting": {"help": help, **options}}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
def settings_group(cls: type[T]) -> type[T]:
    """A dataclass that is only inherited from. It gets no methods, since making them slows every start."""
    return dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)(cls)


@functools.cache
def settings_of(group: type) -> dict[str, Setting]:
    """The settings of a dataclass, inherited ones included."""
    types = typing.get_type_hints(group)
    return {
        field.name: _describe(group, field, types[field.name])
        for field in dataclasses.fields(group)
        if field.init and field.metadata != NOT_A_SETTING
    }


def by_field_name(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings under their field names, whatever the case or separator."""
    result: dict[str, Any] = {}
    for typed, value in settings.items():
        name = str(typed).strip().lower().replace("-", "_")
        if name in ("env_arg", "eval_env_arg", "wrapper", "task", "stage", "group"):  # as their flags
            name += "s"
        if name in result:
            raise UsageError(f"{name} is set twice")
        result[name] = value
    return result


def read_values(settings: Mapping[str, Setting], typed: Mapping[str, Any]) -> dict[str, Any]:
    """A checked value for each setting, from `typed` or else its default. Reports all problems at once."""
    values, problems = {}, []
    for name, declared in settings.items():
        try:
            values[name] = declared.read(typed.get(name, declared.default))
        except ValueError as error:
            problems.append(f"{name}: {error}")
    if problems:
        raise UsageError("\n".join(problems))
    return values


def validate(instance: object) -> None:
    """Replace the fields of a frozen dataclass by their parsed and checked values."""
    kind: type = type(instance)
    vars(instance).update(read_values(settings_of(kind), vars(instance)))


def _describe(group: type, field: dataclasses.Field[Any], annotation: Any) -> Setting:
    options = dict(field.metadata.get("setting", {}))
    if "parse" not in options:
        options["parse"] = _parser_for(field.name, annotation)
    if field.default_factory is not dataclasses.MISSING:
        default = field.default_factory()
    elif field.default is not dataclasses.MISSING:
        default = field.default
    else:
        raise UsageError(f"the setting {field.name} needs a default")
    declaring = next(base for base in group.__mro__ if field.name in getattr(base, "__annotations__", ()))
    optional = type(None) in typing.get_args(annotation)
    return Setting(default=default, optional=optional, group=declaring, **options)


def _parser_for(name: str, annotation: Any) -> Parser:
    for kind, parse in PARSERS.items():
        if annotation in (kind, kind | None):
            return parse
    raise UsageError(
        f"the setting {name} must be a bool, int, float, str or tuple[int, ...], not {annotation}"
    )
