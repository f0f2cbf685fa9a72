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
    """It is ready for rollouts, or for its first host."""

    steps: int | None  # of the checkpoint that it took, if there was one
    port: int | None


@dataclass(frozen=True)
class HostReport:
    """One host's part of a `Report`."""

    name: str
    records: list[WorkerRecord]
    health: list[Health]  # empty for the learner's own host, whose supervisor is the launcher


@dataclass(frozen=True)
class Report:
    """A line of metrics, and the state of every worker."""

    metrics: MetricsLine
    hosts: list[HostReport]


@dataclass(frozen=True)
class Snapshot:
    """Weights to evaluate."""

    checkpoint: Checkpoint


@dataclass(frozen=True)
class Done:
    """The last checkpoint is saved, and this is why the run ended."""

    outcome: Outcome


Event = Started | Report | Snapshot | Done
