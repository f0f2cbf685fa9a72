"""An actor that sends its rollouts to a learner, under credits that bound memory and lag."""

import math
import time

from a3c.config.settings import Config
from a3c.transport import protocol
from a3c.transport.shared_memory import WeightsCopy
from a3c.workers.acting.variants import AnyCollector
from a3c.workers.transport.actor_socket import ActorSocket
from a3c.workers.vitals import Phase

MAX_AGE_SECONDS = 5.0  # after this a rollout goes out short, so that slow steps reach the learner soon


class SendingActor:
    """Collects rollouts with the newest published weights, and leaves the learning to the learner."""

    def __init__(self, config: Config, collector: AnyCollector, socket: ActorSocket) -> None:
        self._config, self._collector, self._socket = config, collector, socket
        self._copy = WeightsCopy()
        self._rollout_seconds = math.inf
        self._max_age = math.inf if config.sync else MAX_AGE_SECONDS  # the clock would make two runs differ

    def step(self, *, wait: bool = True) -> None:
        """Clone the host's policy, collect a rollout and send it. Does nothing without a credit."""
        collector, socket, published = self._collector, self._socket, self._socket.published
        collector.vitals.enter(Phase.WAITING)
        # Waiting comes before cloning, so that the weights are the newest there are.
        if not socket.has_credit(self._window(), wait=wait):
            return
        collector.vitals.enter(Phase.INFERENCE)
        socket.outbox.save()
        if published.publications != self._copy.publications:
            self._copy = published.clone_into(collector.policy)
        began = time.monotonic()
        rollout = collector.collect(self._copy.version, self._max_age)
        self._rollout_seconds = time.monotonic() - began
        collector.vitals.record_rollout()
        socket.deliver(collector.version, rollout, collector.take_episodes())
        if collector.vitals.is_rebuilding:
            socket.outbox.save()

    def _window(self) -> int:
        """How many rollouts it may have waiting. A distant actor needs more, to cover their travel."""
        if self._config.sync:
            return 1
        in_transit = int(self._socket.published.round_trip / self._rollout_seconds + 0.9)
        return self._config.credits + min(in_transit, protocol.MAX_EXTRA_CREDITS)
