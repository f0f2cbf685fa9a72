"""Tasks and stages: the tables that vary a run's env. A variant is the env of one task in one stage."""

import dataclasses
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from a3c.config import parsers
from a3c.config.fields import by_field_name, read_values, setting, settings_of
from a3c.errors import UsageError, unknown

MAX_TABLES, MAX_NAME_LENGTH = 64, 64


@dataclass(frozen=True, kw_only=True)
class EnvChange:
    """What a task or a stage changes in the run's env."""

    name: str = setting("", "for scores and messages; its number by default", parse=str)
    env: str = setting("", "in place of the run's")
    program: str | None = setting(None, "in place of the run's env or program", parse=parsers.command)
    env_args: dict[str, Any] = setting({}, "added to the run's", parse=parsers.keywords)

    @property
    def simulator(self) -> str:
        """Empty if it keeps the run's."""
        return self.program or self.env

    def as_text(self) -> str:
        """A literal that `read_tasks` or `read_stages` takes back, and that fits a flag or a TOML string."""
        table = {name: value for name, value in vars(self).items() if value not in (None, "", {})}
        if self.env_args:
            table["env_args"] = parsers.keywords_as_texts(self.env_args)
        return repr(table)


@dataclass(frozen=True, kw_only=True)
class Task(EnvChange):
    """One of the envs that a policy is trained on together."""

    weight: float = setting(1.0, "its share of the steps, beside the others'", low=1e-6, high=1e6)


@dataclass(frozen=True, kw_only=True)
class Stage(EnvChange):
    """One of the envs that a policy is trained on in turn. It ends at whichever limit comes first."""

    until_return: float | None = setting(None, "the mean of 100 episodes of this stage")
    until_steps: int | None = setting(None, "the run's total steps", low=1, high=10**15)


Table = TypeVar("Table", Task, Stage)


def read_tasks(value: object) -> tuple[Task, ...]:
    return _read_tables(Task, value)


def read_stages(value: object) -> tuple[Stage, ...]:
    stages = _read_tables(Stage, value)
    for stage in stages[:-1]:
        if stage.until_return is None and stage.until_steps is None:
            raise ValueError(f"stage {stage.name!r} would never end; give it until-return or until-steps")
    for before, after in itertools.pairwise(stage for stage in stages if stage.until_steps):
        if (after.until_steps or 0) <= (before.until_steps or 0):
            raise ValueError(
                f"until-steps counts from the run's start, so that of stage {after.name!r} "
                f"must be above the {before.until_steps:,} of stage {before.name!r}"
            )
    return stages


def combined(run: EnvChange, stage: EnvChange, task: EnvChange) -> EnvChange:
    """The run's env as this stage and this task change it."""
    both = f"stage {stage.name!r} and task {task.name!r} both"
    if stage.simulator and task.simulator:
        raise UsageError(f"{both} name an env; leave it to one of them")
    if shared := stage.env_args.keys() & task.env_args.keys():
        raise UsageError(f"{both} set the env argument {min(shared)!r}; leave it to one of them")
    source = next((each for each in (task, stage, run) if each.simulator), run)
    # The run's arguments are meant for its own env. Where it has none, they are for all.
    common = run.env_args if run.simulator in ("", source.simulator) else {}
    return EnvChange(env=source.env, program=source.program, env_args=common | stage.env_args | task.env_args)


def index_of(name: str, tables: tuple[EnvChange, ...], kind: str) -> int:
    names = [table.name for table in tables]
    if not names:
        raise UsageError(f"the run has no {kind}s, so none is named {name!r}")
    if name.strip() not in names:
        raise unknown(kind, name, names)
    return names.index(name.strip())


def _read_tables(kind: type[Table], value: object) -> tuple[Table, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > MAX_TABLES:
        raise ValueError(f"there may be {MAX_TABLES} at most, not {len(items)}")
    tables = tuple(_read_table(kind, item, number) for number, item in enumerate(items, 1))
    names = [table.name for table in tables]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two are named {name!r}")
    return tables


def _read_table(kind: type[Table], item: object, number: int) -> Table:
    if isinstance(item, kind):
        return item
    table = parsers.literal(item.strip()) if isinstance(item, str) else item
    if not isinstance(table, Mapping):
        raise ValueError(f"{item!r} is not a table such as {{'name': 'easy', 'env-args': {{'size': 4}}}}")
    keys = settings_of(cast(type, kind))
    try:
        typed = by_field_name(table)
        if odd := typed.keys() - keys.keys():
            # In TOML, every key that follows [[tasks]] belongs to that task.
            raise UsageError(f"{unknown('key', min(odd), keys)} (the run's own settings go above the tables)")
        read = kind(**read_values(keys, typed))
    except UsageError as error:
        raise ValueError(f"number {number}: {error}") from error
    name = read.name.strip() or str(number)
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise ValueError(f"number {number}: a name has up to {MAX_NAME_LENGTH} printable characters")
    if read.env and read.program:
        raise ValueError(f"{name!r} has both an env and a program; give only one of them")
    return dataclasses.replace(read, name=name)
