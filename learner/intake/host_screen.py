"""Keeps a host whose simulator is set up wrongly, say in other units, from spoiling the run."""

import logging
import math
import time

from a3c.data.rollout import Rollout
from a3c.learner.intake.hosts import Host, HostRegistry
from a3c.learner.model import Model

log = logging.getLogger(__name__)
RECENT_SECONDS = 60


class HostScreen:
    """Readings far from the run's statistics count as a lasting change only once every host gives them."""

    def __init__(self, model: Model, registry: HostRegistry) -> None:
        self._model, self._registry = model, registry

    def passes(self, host: Host, rollout: Rollout) -> bool:
        others = [other for other in self._registry.hosts if other is not host and other.workers]
        if not others:
            host.usual_at = time.monotonic()
            return True
        if rollout.tasks.any():  # tasks differ from each other, so only the first can tell hosts apart
            return host.usual_at > -math.inf or all(other.usual_at == -math.inf for other in others)
        absurd = self._model.mostly_absurd(rollout)
        now = time.monotonic()
        host.usual_at = -math.inf if absurd else now
        if not absurd or all(now - other.usual_at > RECENT_SECONDS for other in others):
            return True
        log.warning("%s's %s is far from the other hosts', so its rollouts are dropped", host.name, absurd)
        return False
