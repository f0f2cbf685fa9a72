"""Decides when a run has reached `--target-return`, or a stage its `until-return`."""

import logging

from a3c.learner.intake.hosts import HostRegistry
from a3c.learner.scores.episodes import RecentEpisodes, hosts_agree

log = logging.getLogger(__name__)


class Target:
    """The mean return alone may flatter a policy. Where it does, the run goes on, and says why once."""

    def __init__(
        self, value: float | None, episodes: RecentEpisodes, registry: HostRegistry, name: str
    ) -> None:
        self._name = name
        self._value, self._episodes, self._registry = value, episodes, registry
        self._reasons_given: set[str] = set()

    def is_reached(self) -> bool:
        episodes, value = self._episodes, self._value
        if value is None or not episodes.survivors_reach(value):
            return False
        if not episodes.reach(value):
            if episodes.failed_share:
                self._explain("too many episodes fail")
            return False
        if not hosts_agree((host.recent_returns for host in self._registry.hosts), value):
            self._explain("only one host's episodes meet it")
            return False
        return True

    def _explain(self, reason: str) -> None:
        if reason not in self._reasons_given:
            self._reasons_given.add(reason)
            log.warning("the mean return meets %s, but %s, so the run goes on", self._name, reason)
