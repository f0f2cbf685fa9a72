"""What a process needs to know to build the user's envs."""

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
