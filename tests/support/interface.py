"""Describes the public interface as plain data. As a script, prints that as JSON."""

import argparse
import contextlib
import dataclasses
import inspect
import json
from unittest import mock

import a3c
from a3c.launch.cli import COMMANDS, main

ESTIMATORS = ("gae", "vtrace", "traced_advantages")


def parameters(function):
    """Name, kind and default of each, in order."""
    return [
        [
            parameter.name,
            parameter.kind.name,
            "" if parameter.default is parameter.empty else repr(parameter.default),
        ]
        for parameter in inspect.signature(function).parameters.values()
    ]


def describe(thing):
    if not inspect.isclass(thing):
        return {"parameters": {"": parameters(thing)}}
    ours = [base for base in thing.__mro__ if base.__module__.startswith("a3c")]
    members = sorted({name for base in ours for name in vars(base) if not name.startswith("_")})
    fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    methods = [name for name in ("__init__", *members) if inspect.isfunction(getattr(thing, name))]
    return {
        "parameters": {name: parameters(getattr(thing, name)) for name in methods},
        "members": [name for name in members if name not in (*fields, *methods)],
        "fields": fields,
        "bases": [
            base.__name__ for base in thing.__mro__[1:] if base.__name__ in a3c.__all__ or base not in ours
        ],
        "abstract": sorted(getattr(thing, "__abstractmethods__", ())),
    }


def names():
    public = {name: getattr(a3c, name) for name in a3c.__all__ if name != "returns"}
    public |= {f"returns.{name}": getattr(a3c.returns, name) for name in ESTIMATORS}
    return {name: describe(thing) for name, thing in public.items()}


def flags(command):
    """How each flag and positional argument is read: its kind, count, choices and whether it is needed."""
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        ) as parse,
        contextlib.suppress(SystemExit),
    ):
        main([command])
    return {
        flag: f"{type(action).__name__} {action.nargs} {action.choices} {action.required}"
        for action in parse.call_args.args[0]._actions
        for flag in action.option_strings or [action.metavar or action.dest]
    }


if __name__ == "__main__":
    print(json.dumps({"names": names(), "commands": {command: flags(command) for command in COMMANDS}}))
