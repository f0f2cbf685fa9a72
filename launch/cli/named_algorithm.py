"""Finds the algorithm that a command line names before it is parsed, since an algorithm brings flags."""

import contextlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from a3c.config.layers import algo_of
from a3c.errors import UsageError
from a3c.launch.cli.flags import Parser, tidy
from a3c.launch.runs import config_file


def algorithm_to_train(words: Sequence[str]) -> str | None:
    """From `--algo`, else from the `--config` file, else from the run that `--resume` goes on with."""
    parser = Parser("train", "", add_help=False)
    for flag in ("--algo", "--config", "--run-dir"):
        parser.add_argument(flag, nargs="?")
    parser.add_argument("--resume", action="store_true")
    given, _ = parser.parse_known_args(tidy(words))
    if given.algo:
        return algo_of({"algo": given.algo})
    if given.config and (algo := _algorithm_in(Path(given.config))):
        return algo
    if given.resume and given.run_dir:
        return _algorithm_of_run(given.run_dir)
    return None


def algorithm_to_resume(words: Sequence[str]) -> str | None:
    """Of the run directory among the words. One that follows a flag may be its value, so those come last."""
    words = tidy(words)
    after_flag = [word for previous, word in itertools.pairwise(words) if previous.startswith("--")]
    for word in sorted(words, key=lambda word: word in after_flag):
        if algo := _algorithm_of_run(word):
            return algo
    return None


def _algorithm_of_run(name: str) -> str | None:
    folder = os.path.expanduser(name)
    config = Path(folder, "config.toml")
    if os.path.isdir(os.path.join(folder, "checkpoints")) and not config_file.is_whole(config):
        from a3c.launch.runs.run_directory import RunDirectory  # slow to import, so only for a damaged run

        with contextlib.suppress(UsageError):  # the command reports it, if this word does name its run
            return algo_of(RunDirectory(folder).read_settings())
        return None
    return _algorithm_in(config)


def _algorithm_in(file: Path) -> str | None:
    name = os.path.expanduser(file)
    if not os.path.isfile(name):
        return None
    settings = config_file.read(Path(name))
    return algo_of(settings) if "algo" in settings else None
