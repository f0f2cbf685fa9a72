"""Hands the newest weights to the actors: through shared memory here, and over the network to other hosts."""

import time

from a3c.learner.intake.hosts import HostRegistry
from a3c.transport.shared_memory import PublishedWeights

INTERVAL_SECONDS = 0.02


class Publisher:
    """Publishes after each update."""

    def __init__(self, registry: HostRegistry, local: PublishedWeights | None) -> None:
        self._registry, self._local = registry, local
        self._published_at = 0.0

    def publish(self) -> None:
        self._published_at = time.monotonic()
        if self._local:
            self._local.publish(self._registry.weights_for(self._registry.local))
        self._registry.offer_weights()

    def after_update(self) -> None:
        self.publish()

    def tick(self) -> None:
        self._registry.offer_weights()  # to hosts that were still receiving older ones at the last update


class TimedPublisher(Publisher):
    """Publishes by the clock, for A3C, whose actors change the weights all the time without telling us."""

    def after_update(self) -> None:
        pass

    def tick(self) -> None:
        if time.monotonic() - self._published_at >= INTERVAL_SECONDS:
            self.publish()
