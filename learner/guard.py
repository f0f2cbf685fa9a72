"""Notices when learning has gone wrong for good."""

from a3c.errors import RunFailed

MAX_DROPPED_IN_A_ROW = 50


class DivergenceGuard:
    """Ends a run whose gradients stay non-finite. A single such update is only dropped."""

    def __init__(self) -> None:
        self._dropped_in_a_row = 0

    def applied(self) -> None:
        self._dropped_in_a_row = 0

    def dropped(self, updates: int = 1) -> None:
        self._dropped_in_a_row += updates
        if self._dropped_in_a_row >= MAX_DROPPED_IN_A_ROW:
            raise RunFailed(f"the last {self._dropped_in_a_row} gradients were not finite")
