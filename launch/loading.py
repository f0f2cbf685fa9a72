"""Opens saved policies. A run directory is trusted like a script; a lone file runs no code that it names.

This imports nothing that needs POSIX, so that a policy can act on any system.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from a3c.config import layers
from a3c.errors import UsageError
from a3c.launch.python_objects import as_settings, script_code_of, using
from a3c.launch.runs.run_log import RunLog
from a3c.policies.agent import Agent
from a3c.storage.archive import find_checkpoint
from a3c.storage.checkpoint import Checkpoint
from a3c.trust import unconfirmed_code
from a3c.variants import Task


def load(
    path: str | PathLike[str],
    *,
    model: str | Callable[..., Any] | None = None,
    seed: int | None = None,
    agent: object = None,
) -> Agent:
    """The policy of a run directory or a checkpoint file. A file with a custom model needs `model` named.

    Of a run with several policies, `agent` is an id in `possible_agents`, or a policy's name.
    """
    settings, code = as_settings({"model": model})
    with RunLog(quiet=True), using(script_code_of(path) | code):
        _, checkpoint = open_saved(Path(path), settings, needs=("model",))
        return Agent(checkpoint.policy(None if agent is None else str(agent)), seed)


def open_saved(
    source: Path, own: Mapping[str, Any], *, needs: Collection[str], trusted: Collection[str] = ()
) -> tuple[Path, Checkpoint]:
    """`needs` names the settings whose code the caller is going to import."""
    path, checkpoint = find_checkpoint(source)
    saved = checkpoint.config
    # The caller's env arguments win over those for evaluation, and both over those of training.
    changes = dict(own)
    arguments = {"eval_env_args": changes.pop("env_args", {})}
    config = layers.override(saved, changes, arguments)
    if (config.env, config.program) != (saved.env, saved.program) and config.has_variants:
        # It takes the place of every task's and stage's env. The tasks stay, since the network counts them.
        tasks = tuple(Task(name=task.name, weight=task.weight) for task in config.tasks)
        config = dataclasses.replace(config, stages=(), tasks=tasks)
    if path == source.expanduser() and (flags := unconfirmed_code(config, own, needs, trusted)):
        raise UsageError(f"{path} names code to run; if you trust it, add {flags} (or that keyword)")
    return path, dataclasses.replace(checkpoint, config=config)
