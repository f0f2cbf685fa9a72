"""The batch that is forming."""

from a3c.data.rollout import Rollout


class FormingBatch:
    """Gathers rollouts. Those that went out short are put together again, so that returns span them."""

    def __init__(self, length: int) -> None:
        self.size = 0
        self._length = length
        self._rollouts: list[Rollout] = []
        self._continued_by: dict[int, int] = {}  # a short one's place, by the sequence that would follow it

    def add(self, rollout: Rollout) -> None:
        self.size += rollout.valid.size
        sequence = rollout.sequence
        place = self._continued_by.pop(sequence, None) if sequence is not None else None
        if place is not None and self._fits_after(self._rollouts[place], rollout):
            self._rollouts[place] = self._rollouts[place].then(rollout)
        else:
            place = len(self._rollouts)
            self._rollouts.append(rollout)
        if sequence is not None:
            self._continued_by[sequence + 1] = place

    def add_saved(self, batch: Rollout) -> None:
        """What a checkpoint held. Much of it may be padding."""
        self.size += batch.steps
        self._rollouts.append(batch)

    def joined(self) -> Rollout | None:
        return Rollout.join(self._rollouts) if self._rollouts else None

    def _fits_after(self, earlier: Rollout, later: Rollout) -> bool:
        same_envs = len(earlier.state) == len(later.state)
        return same_envs and len(earlier.valid) + len(later.valid) <= self._length and not later.relabels
