"""What makes a remote host look local to its actors: it relays rollouts, and keeps their weights fresh.

Weights cross the network once per host, and heartbeats come from here, so that a long step never looks like
a dead machine.
"""

import time
from collections import deque
from collections.abc import Callable

import zmq

from a3c.errors import ProtocolError
from a3c.transport import protocol
from a3c.transport.shared_memory import ModelSize, PublishedWeights
from a3c.workers.transport.connection import ConnectionLost, LearnerConnection

MAX_RELAYED_AT_ONCE = 64


class Relay:
    """Stands in for the learner on a remote host. It outlasts each connection, and so do the actors."""

    def __init__(self, context: zmq.SyncContext, endpoint: str, size: ModelSize) -> None:
        self.published = PublishedWeights(size)
        self._size = size
        self._actors = context.socket(zmq.ROUTER)
        self._actors.router_handover = True  # a replaced actor comes back under the same name
        self._actors.linger = 0
        self._actors.bind(endpoint)
        self._lease = self._version = 0
        self._round_trips: deque[float] = deque(maxlen=20)

    def run(
        self,
        connection: LearnerConnection,
        welcome: protocol.Weights,
        idle: Callable[[], None],
        health: Callable[[], list[protocol.Health]],
    ) -> None:
        """Returns when the run has finished. Raises `ConnectionLost` when it is time to shake hands again."""
        self._lease = welcome.lease
        self._take(welcome, connection)
        poller = zmq.Poller()
        poller.register(connection.socket, zmq.POLLIN)
        poller.register(self._actors, zmq.POLLIN)
        heartbeat_at = idle_at = 0.0
        while True:
            if (now := time.monotonic()) >= idle_at:
                idle()
                idle_at = now + 0.05
            if now >= heartbeat_at:
                self._send_heartbeat(connection, health())
                heartbeat_at = now + min(1.0, connection.timeout / 4)
            poller.poll(50)
            for message in connection.receive():
                if isinstance(message, protocol.Finished):
                    return
                self._take(message, connection)
            self._forward_deliveries(connection)

    def forward_last_deliveries(self, connection: LearnerConnection) -> None:
        """Once the actors have been told to stop, and until they fall silent."""
        while self._actors.poll(50):
            self._forward_deliveries(connection)

    def close(self) -> None:
        self._actors.close()

    def _forward_deliveries(self, connection: LearnerConnection) -> None:
        for _ in range(MAX_RELAYED_AT_ONCE):
            try:
                connection.forward(self._actors.recv_multipart(zmq.NOBLOCK)[1:])
            except zmq.Again:
                return

    def _take(self, message: protocol.Message, connection: LearnerConnection) -> None:
        if getattr(message, "lease", None) != self._lease:
            return
        match message:
            case protocol.Credit():
                self._actors.send_multipart([str(message.worker).encode(), *protocol.encode(message)])
            case protocol.Weights():
                try:
                    self._size.check(message.parameters, message.statistics)
                except ProtocolError as error:
                    raise ConnectionLost(f"the learner sent bad weights: {error}") from error
                self.published.publish(message)
                self._version = message.version
                # The learner sends no more until it hears that these arrived.
                self._send_heartbeat(connection, [])
            case protocol.Echo():
                self._round_trips.append(max(0.0, time.monotonic() - message.sent_at))
                self.published.round_trip = min(self._round_trips)  # the rest is time in queues
            case protocol.Rejoin():
                raise ConnectionLost("the learner no longer knows this host")

    def _send_heartbeat(self, connection: LearnerConnection, health: list[protocol.Health]) -> None:
        connection.send(protocol.Heartbeat(self._lease, self._version, time.monotonic(), health))
