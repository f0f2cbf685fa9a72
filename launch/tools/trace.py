"""`a3c eval --trace`: writes the steps of an evaluation as a table."""

import csv
import io
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.demonstrations import trace_columns
from a3c.demonstrations.trace_table import as_cell
from a3c.errors import UsageError
from a3c.journal.step import End
from a3c.storage.files import open_atomically
from a3c.workers.acting.evaluator import EpisodeResult

log = logging.getLogger(__name__)


def write_trace(
    path: Path, played: Mapping[int, list[EpisodeResult]], config: Config, spaces: Spaces, stage: int
) -> None:
    """`played` has each task's episodes. They are numbered on through the tasks."""
    for leaf in spaces.observations:
        if not trace_columns.fits(leaf):
            log.warning("the trace leaves out the observation's %s, which is too large for a table", leaf)
    episodes = [(task, episode) for task, own in played.items() for episode in own]
    signals = [name for own in trace_columns.observation_columns(spaces).values() for name in own]
    signals += trace_columns.action_columns(spaces)
    infos = list({name: None for _, episode in episodes for step in episode.steps for name in step.info})
    labels = ["env", "task"] if config.tasks else ["env"]
    header = ["episode", "step", *signals, "reward", "terminated", "truncated", *infos, *labels]
    try:
        with open_atomically(path) as file:
            text = io.TextIOWrapper(file, "utf-8", errors="replace", newline="")
            writer = csv.writer(text)
            writer.writerow([*header, trace_columns.FORMAT_COLUMN])
            for number, (task, episode) in enumerate(episodes):
                names = [
                    config.variant(stage, task).simulator,
                    *(each.name for each in config.tasks[task : task + 1]),
                ]
                for row in _rows(episode, infos):
                    writer.writerow(map(_cell, [number, *row, *names, trace_columns.FORMAT]))
            text.detach()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _rows(episode: EpisodeResult, infos: list[str]) -> Iterator[list[Any]]:
    for index, step in enumerate(episode.steps):
        seen = [number for array in step.observation.values() for number in array.flat]
        terminated = step.end == End.TERMINATED
        truncated = index == episode.length - 1 and not terminated
        yield [
            index,
            *seen,
            *step.action,
            step.reward,
            terminated,
            truncated,
            *(step.info.get(name, "") for name in infos),
        ]


def _cell(value: object) -> str:
    if isinstance(value, str):
        return as_cell(value)
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return str(value)  # NumPy gives the fewest digits that read back as the same number
