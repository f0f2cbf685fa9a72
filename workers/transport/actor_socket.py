"""An actor's socket: to the learner on its host, or to the relay that stands in for it."""

import contextlib
import time

import zmq

from a3c.data.rollout import Episode, Rollout
from a3c.journal.outbox import Outbox
from a3c.transport import protocol
from a3c.transport.shared_memory import PublishedWeights

WAIT_MS = 200  # between looks at the lease, which changes when messages were lost with a connection


class ActorSocket:
    """Sends an actor's messages, and takes its credits. Under a new lease, it repeats what had none."""

    def __init__(
        self,
        context: zmq.SyncContext,
        endpoint: str,
        worker: int,
        published: PublishedWeights,
        outbox: Outbox,
        *,
        compress: bool,
    ) -> None:
        self.worker, self.published, self.outbox = worker, published, outbox
        self._compress = compress
        self._socket = context.socket(zmq.DEALER)
        self._socket.routing_id = str(worker).encode()
        self._socket.linger = 0
        self._socket.reconnect_ivl, self._socket.reconnect_ivl_max = 10, 500
        self._socket.connect(endpoint)
        self._lease = 0
        # Counting from the clock puts a replacement above any credit that was meant for its predecessor.
        self._sequence = time.monotonic_ns()

    def has_credit(self, window: int, *, wait: bool) -> bool:
        """Whether fewer than `window` deliveries are waiting at the learner."""
        if (lease := self.published.lease) != self._lease:
            self._follow(lease)
        if not self._lease:
            if wait:
                time.sleep(0.01)
            return False
        self._take_credits(window, WAIT_MS if wait else 0)
        return len(self.outbox) < window

    def deliver(self, version: int, rollout: Rollout, episodes: list[Episode]) -> None:
        self._sequence += 1
        delivery = protocol.Delivery.of(self._lease, self.worker, self._sequence, version, rollout, episodes)
        frames = self._encode_delivery(delivery)
        self.outbox.add(delivery, frames)
        self._send_frames(frames)

    def send(self, message: protocol.Upward) -> None:
        self._send_frames(protocol.encode(message, compress=self._compress))

    def close(self) -> None:
        self._socket.close()
        self.outbox.close()

    def _send_frames(self, frames: list[bytes]) -> None:
        with contextlib.suppress(zmq.Again):  # only while the learner is away, and a new lease follows that
            self._socket.send_multipart(frames, zmq.NOBLOCK)

    def _take_credits(self, window: int, timeout_ms: int) -> None:
        while len(self.outbox) >= window and self._socket.poll(timeout_ms):
            if isinstance(credit := protocol.decode(self._socket.recv_multipart()), protocol.Credit):
                self.outbox.remove_up_to(credit.sequence)

    def _follow(self, lease: int) -> None:
        self._lease = lease
        self._take_credits(1, 0)
        for delivery in self.outbox:
            self._send_frames(self._encode_delivery(delivery))

    def _encode_delivery(self, delivery: protocol.Delivery) -> list[bytes]:
        # A learner that restarted from a checkpoint has gone back to an earlier version.
        delivery.lease, delivery.version = self._lease, min(delivery.version, self.published.version)
        return protocol.encode(delivery, compress=self._compress)
