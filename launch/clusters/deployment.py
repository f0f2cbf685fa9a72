"""What both cluster launchers start: the commands of a learner and of its workers."""

import dataclasses
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config.command_line import as_flags
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.training.plan import LISTENING, plan_start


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
        if directory.is_live or (directory.holds_a_run and not resume):
            raise UsageError(f"{directory.path} already holds a run: add --resume once it has stopped")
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

    def worker_words(self, connect: str, workers: int) -> list[str]:
        code = shlex.split(self.config.unconfirmed_code())
        return ["worker", "--connect", connect, "--workers", str(workers), *code]
