"""Notices when learning has gone wrong for good."""

import logging

from a3c.config.settings import Config
from a3c.errors import RunFailed
from a3c.learner.scores.episodes import RecentEpisodes

log = logging.getLogger(__name__)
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


class CollapseGuard:
    """Speaks up when a policy has stopped exploring. One that has learned its task has every reason to."""

    def __init__(self, config: Config, episodes: RecentEpisodes) -> None:
        self._config, self._episodes = config, episodes
        self._has_warned = False

    def note(self, *, collapsed: bool) -> None:
        """After each update."""
        config = self._config
        if not collapsed or self._has_warned:
            return
        message = (
            f"entropy collapse: the policy's entropy (a Gaussian's sigma) has been under "
            f"{config.collapse_below:g} for {config.collapse_updates} updates"
        )
        if config.on_collapse == "stop":
            raise RunFailed(message)
        if self._episodes.is_poor(config.target_return):
            self._has_warned = True
            advice = "if you raised --lr, start anew with a tenth of it"
            log.warning("%s, and the return is still poor; %s", message, advice)
