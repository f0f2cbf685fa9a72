"""An actor that sends its rollouts to a learner, under credits that bound memory and lag."""

import time

from a3c.config.settings import Config
from a3c.transport import protocol
from a3c.transport.shared_memory import WeightsCopy
from a3c.workers.acting.collector import Collector
from a3c.workers.transport.actor_socket import ActorSocket
from a3c.workers.vitals import Phase


class SendingActor:
    """Collects rollouts with the newest published weights, and leaves the learning to the learner."""

    def __init__(self, config: Config, collector: Collector, socket: ActorSocket, *, remote: bool) -> None:
        self._config, self._collector, self._socket, self._remote = config, collector, socket, remote
        self._copy = WeightsCopy()
        self._rollout_seconds = float("inf")

    def step(self, *, wait: bool = True) -> None:
        """Clone the host's policy, collect a rollout and send it. Does nothing without a credit."""
        collector, socket, published = self._collector, self._socket, self._socket.published
        collector.vitals.enter(Phase.WAITING)
        # Waiting comes before cloning, so that the weights are the newest there are.
        if not socket.has_credit(self._window(), wait=wait):
            return
        collector.vitals.enter(Phase.INFERENCE)
        if published.publications != self._copy.publications:
            self._copy = published.clone_into(collector.policy)
        began = time.monotonic()
        rollout = collector.collect()
        self._rollout_seconds = time.monotonic() - began
        collector.vitals.record_rollout()
        if published.lease != self._copy.lease:  # its version means nothing to the learner that is there now
            return
        episodes = collector.take_episodes()
        delivery = protocol.Delivery(
            lease=self._copy.lease,
            worker=socket.worker,
            sequence=socket.next_sequence(self._copy.lease),
            version=self._copy.version,
            rollout=rollout,
            episodes=episodes[-protocol.MAX_EPISODES :],
            episode_count=len(episodes),
        )
        socket.send(delivery, compress=self._remote)

    def _window(self) -> int:
        """How many rollouts it may have waiting. A distant actor needs more, to cover their travel."""
        if self._config.sync:
            return 1
        in_transit = int(self._socket.published.round_trip / self._rollout_seconds + 0.9)
        return self._config.credits + min(in_transit, protocol.MAX_EXTRA_CREDITS)
