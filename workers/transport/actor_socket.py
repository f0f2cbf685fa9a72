"""An actor's socket: to the learner on its host, or to the relay that stands in for it."""

import contextlib
import time

import zmq

from a3c.transport import protocol
from a3c.transport.shared_memory import PublishedWeights

WAIT_MS = 200  # between looks at the lease, which changes when credits were lost with a connection


class ActorSocket:
    """Sends an actor's messages, and counts its credits."""

    def __init__(
        self, context: zmq.SyncContext, endpoint: str, worker: int, published: PublishedWeights
    ) -> None:
        self.worker, self.published = worker, published
        self._socket = context.socket(zmq.DEALER)
        self._socket.routing_id = str(worker).encode()
        self._socket.linger = 0
        self._socket.reconnect_ivl, self._socket.reconnect_ivl_max = 10, 500
        self._socket.connect(endpoint)
        self._lease = 0
        # Counting from the clock puts a replacement above any credit that was meant for its predecessor.
        self._sent = self._credited = time.monotonic_ns()

    def has_credit(self, window: int, *, wait: bool) -> bool:
        """Whether fewer than `window` deliveries are waiting at the learner."""
        self._follow(self.published.lease)
        if not self._lease:
            if wait:
                time.sleep(0.01)
            return False
        timeout = WAIT_MS if wait else 0
        while self._sent - self._credited >= window and self._socket.poll(timeout):
            credit = protocol.decode(self._socket.recv_multipart())
            if isinstance(credit, protocol.Credit) and credit.lease == self._lease:
                self._credited = max(self._credited, credit.sequence)
        return self._sent - self._credited < window

    def next_sequence(self, lease: int) -> int:
        self._follow(lease)
        self._sent += 1
        return self._sent

    def send(self, message: protocol.Upward, *, compress: bool = False) -> None:
        with contextlib.suppress(zmq.Again):  # only while the learner is away, and then it is stale anyway
            self._socket.send_multipart(protocol.encode(message, compress=compress), zmq.NOBLOCK)

    def close(self) -> None:
        self._socket.close()

    def _follow(self, lease: int) -> None:
        if lease != self._lease:
            self._lease, self._credited = lease, self._sent
