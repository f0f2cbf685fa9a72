"""What the learner tells the process that launched it."""

from dataclasses import dataclass
from typing import Literal

from a3c.learner.intake.hosts import WorkerRecord
from a3c.learner.metrics import MetricsLine
from a3c.storage.checkpoint import Checkpoint
from a3c.transport.protocol import Health

Outcome = Literal["steps", "time", "target", "stopped"]


@dataclass(frozen=True)
class Started:
    steps: int | None  # of the checkpoint that it took, if there was one
    port: int | None


@dataclass(frozen=True)
class HostReport:
    name: str
    records: list[WorkerRecord]
    health: list[Health]  # empty for the learner's own host, whose supervisor is the launcher


@dataclass(frozen=True)
class Report:
    metrics: MetricsLine
    hosts: list[HostReport]


@dataclass(frozen=True)
class Snapshot:
    """Weights to evaluate."""

    checkpoint: Checkpoint


@dataclass(frozen=True)
class Done:
    outcome: Outcome


Event = Started | Report | Snapshot | Done
