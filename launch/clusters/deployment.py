"""What both cluster launchers start: the commands of a learner and of its workers."""

import dataclasses
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config.command_line import as_flags
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.training.plan import LISTENING, plan_start
from a3c.trust import unconfirmed_code


@dataclass(frozen=True)
class Deployment:
    """A run that is to be started on a cluster."""

    config: Config
    given: list[str]  # the settings that the user named
    run_dir: Path
    learners: int
    hosts: int | None

    @classmethod
    def plan(
        cls,
        settings: Mapping[str, Any],
        run_dir: Path | None,
        file: Path | None,
        learners: int,
        hosts: int | None,
        *,
        resume: bool,
    ) -> "Deployment":
        """Checks everything now, not after hours in a queue."""
        plan = plan_start(settings, run_dir, file, resume=resume, defaults=LISTENING)
        config = dataclasses.replace(plan, ranks=learners).config
        directory = RunDirectory(run_dir or RunDirectory.default_path(config))
        if directory.is_live:
            raise UsageError(f"{directory.path} already holds a run, which is live; `a3c stop` ends it")
        if directory.holds_a_run and not resume:
            raise UsageError(f"{directory.path} already holds a run: add --resume to go on with it")
        for warning in plan.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        return cls(config, plan.given, directory.path.absolute(), learners, hosts)

    @property
    def workers(self) -> int | None:
        """Per host."""
        return self.config.workers if "workers" in self.given else None

    def learner_words(self) -> list[str]:
        own = [name for name in self.given if name != "workers"]
        return ["learner", "--resume", "--run-dir", str(self.run_dir), *as_flags(self.config, own)]

    def worker_words(self, connect: str, workers: int | None) -> list[str]:
        """Without a number of workers, a host has one for each core that it is given."""
        count = ["--workers", str(workers)] if workers else []
        return ["worker", "--connect", connect, *count, *shlex.split(unconfirmed_code(self.config))]


@dataclass(frozen=True)
class Site:
    """How programs are started on this cluster. Its lines are for bash."""

    setup: Sequence[str]  # shell lines that run before the learner and before each worker
    worker_prefix: str | None  # shell words that a worker's command follows, such as a container runtime's

    def __post_init__(self) -> None:
        if self.setup:
            parsed = subprocess.run(
                ["bash", "-n"], input="\n".join(self.setup), capture_output=True, text=True
            )
            if parsed.returncode:
                raise UsageError(f"--setup: {parsed.stderr.strip()}")
        try:
            words = list(shlex.shlex(self.worker_prefix or "", posix=True, punctuation_chars=True))
        except ValueError as error:
            raise UsageError(f"--worker-prefix: {error}") from error
        if {"&&", "||", ";", "|", "&"} & set(words) or "\n" in (self.worker_prefix or ""):
            raise UsageError("--worker-prefix is the start of one command; give other commands to --setup")

    def command_line(self, words: Sequence[str]) -> str:
        """For `a3c WORDS`, with the paths of the machine that asks."""
        if not (self.worker_prefix and words[0] == "worker"):
            return shlex.join([sys.executable, "-P", "-u", "-m", "a3c", *words])
        # A container has an a3c of its own. Ours comes last, for a prefix that brings none.
        path = f'PATH="$PATH":{shlex.quote(sysconfig.get_path("scripts"))}'
        return f"env {path} {self.worker_prefix} a3c {shlex.join(words)}"
