"""What a process needs to know to build the user's envs."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from a3c.config.settings import Config

Role = Literal["training", "evaluation"]


@dataclass(frozen=True)
class EnvContext:
    """Given to a factory that has a `context` parameter. Port and folder are this env's alone."""

    port: int
    scratch: Path
    seed: int
    index: int
    role: Role


@dataclass(frozen=True)
class EnvSetup:
    """The run's settings, and what belongs to this machine or this use of the env."""

    config: Config
    scratch: Path  # the folder in which envs get folders of their own
    pickled_factory: bytes | None = None  # for an env that was defined in a script, and cannot be imported
    role: Role = "training"
    render_mode: str | None = None
    folder: Path = field(default_factory=Path.cwd)  # where each env is built, wherever the one before went
    stage: int = 0
    task: int = 0
    has_company: bool = False  # its process holds the envs of other tasks too

    def variant(self, stage: int, task: int) -> "EnvSetup":
        """For the env of one task in one stage."""
        config = self.config.variant(stage, task)
        return dataclasses.replace(
            self,
            config=config,
            pickled_factory=self.pickled_factory if config.env == self.config.env else None,
            stage=stage,
            task=task,
            has_company=len(self.config.tasks) > 1,
        )
