"""What the learner tells the process that launched it."""

from typing import Literal, NamedTuple

from a3c.learner.intake.hosts import WorkerRecord
from a3c.learner.metrics import MetricsLine
from a3c.storage.checkpoint import Checkpoint
from a3c.transport.protocol import Health

Outcome = Literal["steps", "time", "target", "stopped"]


class Started(NamedTuple):
    """It is ready for rollouts, or for its first host."""

    steps: int | None  # of the checkpoint that it took, if there was one
    port: int | None
    stage: int = 0


class Placed(NamedTuple):
    """It has built its model. A learner with no actors of its own does that when its first host joins."""

    device: str


class Alive(NamedTuple):
    """Its loop is turning. If it then says nothing for `next_within` seconds, it has hung."""

    next_within: float


class HostReport(NamedTuple):
    """One host's part of a `Report`."""

    name: str
    records: list[WorkerRecord]
    health: list[Health]  # empty for the learner's own host, whose supervisor is the launcher


class Report(NamedTuple):
    """A line of metrics, and the state of every worker."""

    metrics: MetricsLine
    hosts: list[HostReport]
    steps_to_first_update: int | None = None  # None once it has been made
    is_last: bool = False


class Snapshot(NamedTuple):
    """Weights to evaluate."""

    checkpoint: Checkpoint


class StageBegan(NamedTuple):
    """The run has gone on to the stage with this index."""

    stage: int
    steps: int


class Ending(NamedTuple):
    """The run is over, and the workers must stop, so that the steps that they hold can be saved."""


class Done(NamedTuple):
    """The last checkpoint is saved, and this is why the run ended."""

    outcome: Outcome


Event = Started | Placed | Alive | Report | Snapshot | StageBegan | Ending | Done
