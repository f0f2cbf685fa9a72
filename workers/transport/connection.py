"""One encrypted connection from a host to a learner. It is never reused: after any trouble, dial again."""

from collections.abc import Callable, Iterator

import zmq
from zmq.utils.monitor import recv_monitor_message

from a3c.clock import AwakeClock
from a3c.errors import ProtocolError, UsageError
from a3c.transport import protocol
from a3c.transport.tokens import Token, public_key

HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class ConnectionLost(ConnectionError):
    """Nothing more can come over this connection. A new one may work."""


class HandshakeFailed(ConnectionLost):
    """A ZeroMQ server answered and then hung up. It does that to a wrong token, or as it dies."""


class LearnerConnection:
    """Sends and receives messages, and notices a learner that has gone or fallen silent."""

    def __init__(self, context: zmq.SyncContext, endpoint: str, token: Token, timeout: float) -> None:
        self.timeout = timeout
        self.socket = context.socket(zmq.DEALER)
        self.socket.curve_serverkey = token.learner_public
        self.socket.curve_secretkey = token.host_secret
        self.socket.curve_publickey = public_key(token.host_secret)
        self.socket.ipv6 = "[" in endpoint
        self.socket.linger = 0
        self.socket.reconnect_ivl = -1  # a silent reconnect would lose messages, and their credits with them
        self.socket.sndhwm = 0  # credits bound this queue
        self.socket.maxmsgsize = protocol.MAX_FRAME_BYTES
        self._monitor = self.socket.get_monitor_socket(HANDSHAKE_FAILED | zmq.EVENT_DISCONNECTED)
        self.socket.connect(endpoint)
        self._clock = AwakeClock()
        self._heard_at = self._clock.now()

    def send(self, message: protocol.Upward) -> None:
        self.forward(protocol.encode(message))

    def forward(self, frames: list[bytes]) -> None:
        try:
            self.socket.send_multipart(frames, zmq.NOBLOCK)
        except zmq.Again:
            return  # the connection is gone; `receive` says why, once it has given out what came before

    def receive(self) -> Iterator[protocol.Message]:
        """What has arrived. Raises `ConnectionLost` once nothing more can."""
        event = recv_monitor_message(self._monitor)["event"] if self._monitor.poll(0) else 0
        while self.socket.poll(0):
            frames, self._heard_at = self.socket.recv_multipart(), self._clock.now()
            try:
                yield protocol.decode(frames)
            except protocol.VersionMismatch as error:
                raise UsageError(
                    f"refused: {error.advice(ours='this host', theirs='the learner')}"
                ) from error
            except ProtocolError as error:
                raise ConnectionLost(f"the learner sent a bad message: {error}") from error
        if event & HANDSHAKE_FAILED:
            raise HandshakeFailed("the token is wrong, or is another run's")
        if event:
            raise ConnectionLost("the connection closed")
        if self._clock.now() - self._heard_at > self.timeout:
            raise ConnectionLost(f"silence for {self.timeout:g} s")

    def request(self, message: protocol.Upward, idle: Callable[[], None]) -> protocol.Message:
        self.send(message)
        self._heard_at = self._clock.now()
        while (reply := next(self.receive(), None)) is None:
            idle()
            self.socket.poll(100)
        if isinstance(reply, protocol.Refused):
            raise UsageError(f"refused by the learner: {reply.reason}")
        return reply

    def close(self, linger_ms: int = 0) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self._monitor.close(0)
            self.socket.close(linger_ms)
