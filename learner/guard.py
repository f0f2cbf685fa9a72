"""Notices when learning has gone wrong for good."""

import logging

from a3c.config.settings import Config
from a3c.errors import RunFailed
from a3c.learning.losses import Stats

log = logging.getLogger(__name__)
MAX_DROPPED_IN_A_ROW = 50


class DivergenceGuard:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._dropped_in_a_row = 0
        self._warned = False

    def watch(self, stats: Stats, *, dropped: int = 0) -> None:
        """`stats` is empty unless an update was applied."""
        self._dropped_in_a_row = 0 if stats else self._dropped_in_a_row + dropped
        if self._dropped_in_a_row >= MAX_DROPPED_IN_A_ROW:
            raise RunFailed(f"the last {self._dropped_in_a_row} gradients were not finite")
        if stats.get("collapsed") and not self._warned:
            self._warned = True
            message = (
                f"entropy collapse: the policy's entropy (a Gaussian's sigma) has been under "
                f"{self._config.collapse_below:g} for {self._config.collapse_updates} updates; "
                "if the return is still poor, raise --entropy or lower --lr"
            )
            if self._config.on_collapse == "stop":
                raise RunFailed(message)
            log.warning("%s", message)
