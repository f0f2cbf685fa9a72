"""The one interface that the learner's loop drives, whatever the algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from a3c.arrays import Array, Arrays
from a3c.data.rollout import Rollout
from a3c.learning.losses import Stats

OF_THIS_RUN = "run/"  # begins the name of an array of a learner's state that `--init-from` must not take


class Update(NamedTuple):
    """What one update asks the loop to do."""

    delta: Array  # to add to the weights that actors use
    stats: Stats  # for the metrics
    moments: Array  # of the steps that are new since the last update, for the normaliser's statistics


class LearnerState(NamedTuple):
    """What a checkpoint keeps of a learner, beside the policy."""

    optimizer: Array
    arrays: Arrays


Job = Callable[[], Update | None]


class Learner(ABC):
    """Takes in batches and gives updates, each at a pace that it sets itself.

    It is built as `Class(config, policy, optimizer)`. Before each job, `policy` is set to the current weights
    and statistics; the job may change it freely. What actors do not need, such as critics, it keeps itself.
    """

    batch_steps: int  # rollouts are gathered until they have this many steps
    keeps_batches = False  # whether what it observes outlasts a stop; if not, checkpoints hold it

    @abstractmethod
    def wants_data(self) -> bool:
        """Whether it can take a batch now. Until it can, actors get no credits, and soon wait."""

    @abstractmethod
    def observe(self, batch: Rollout) -> None:
        """Take a batch. This may be called while a job runs."""

    @abstractmethod
    def ready(self) -> bool:
        """Whether it has an update to make. A run that has taken its steps ends when it has none."""

    @abstractmethod
    def next_update(self, steps: int, seconds: float) -> Job:
        """The work of one update, which the loop may run in a thread. The arguments are the run's totals."""

    @abstractmethod
    def state(self) -> LearnerState:
        """A private copy. Called only between jobs."""

    @abstractmethod
    def restore(self, state: LearnerState | None, directory: Path) -> None:
        """Go on from a checkpoint's state, or with None from the start. `directory` is the run's."""

    def start_from(self, state: LearnerState) -> None:  # noqa: B027
        """For `--init-from`, after `restore`: the state of the learner that trained the initial weights."""

    def begin_stage(self) -> None:  # noqa: B027
        """From now on, batches come from another env."""

    def awaits_imitation(self) -> bool:
        """Whether the policy has yet to imitate its teacher, so that it is not worth evaluating."""
        return False

    def warm_up_left(self) -> int:
        """How many more steps it must observe before it learns anything."""
        return 0

    def report(self) -> Stats:
        """Numbers for a line of metrics."""
        return {}

    def actor_values(self) -> dict[str, float]:
        """A few named numbers that reach every actor with the weights."""
        return {}

    def idle(self) -> None:  # noqa: B027
        """Called often between jobs."""

    def close(self) -> None:  # noqa: B027
        """Called when the loop ends."""
