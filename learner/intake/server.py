"""The learner's sockets: a private one for the actors on its host, and an encrypted one for other hosts."""

import contextlib
import hmac
import logging
import socket
from collections.abc import Callable, Iterator
from typing import NamedTuple

import zmq

from a3c.errors import ProtocolError, UsageError, printable
from a3c.transport import protocol
from a3c.transport.tokens import Token, public_key

log = logging.getLogger(__name__)
MAX_READ_AT_ONCE = 64


class Peer(NamedTuple):
    """Where a message came from, and so where a reply goes."""

    remote: bool
    identity: bytes


class Server:
    """Receives and decodes messages from all peers, and sends replies. It knows nothing of what they mean."""

    def __init__(self, context: zmq.SyncContext) -> None:
        self.bad_messages = 0
        self.name_of: Callable[[Peer], str] = lambda _: "a host"
        self._context = context
        self._routers: dict[bool, zmq.SyncSocket] = {}
        self._authenticator: zmq.SyncSocket | None = None
        self._host_key = b""
        self._poller = zmq.Poller()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._poller.register(self._wake_reader, zmq.POLLIN)

    def bind_local(self, endpoint: str) -> None:
        router = self._router(remote=False)
        router.router_handover = True  # a replaced actor comes back under the same name
        router.bind(endpoint)

    def listen(self, address: str, secret: bytes, preferred_port: int = 0) -> int:
        """Returns the port. Port 0 means `preferred_port` if that is free, else any."""
        # CURVE lets in anyone who knows our public key, unless a handler is there first and is enforced.
        self._host_key = public_key(Token.of(secret).host_secret)
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._poller.register(self._authenticator, zmq.POLLIN)
        router = self._router(remote=True)
        router.curve_server, router.curve_secretkey = True, secret
        router.zap_domain = b"a3c"
        router.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        router.maxmsgsize, router.rcvhwm = protocol.MAX_FRAME_BYTES, MAX_READ_AT_ONCE
        router.sndhwm = protocol.MAX_WORKERS * 32  # a lost credit would stall its actor
        router.tcp_keepalive, router.tcp_keepalive_idle, router.tcp_keepalive_intvl = 1, 60, 10
        host, _, port = address.rpartition(":")
        try:
            router.ipv6 = host == "*" or host.startswith("[")
            prefix = f"tcp://{host if router.ipv6 else socket.gethostbyname(host)}"
            with contextlib.suppress(zmq.ZMQError):
                if preferred_port and port == "0":
                    router.bind(f"{prefix}:{preferred_port}")
                    return preferred_port
            router.bind(f"{prefix}:{port}")
        except (zmq.ZMQError, OSError) as error:
            raise UsageError(f"cannot listen on {address}: {error}") from error
        return int(router.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def receive(self, seconds: float) -> Iterator[tuple[Peer, protocol.Message]]:
        """Waits up to `seconds`, or until `wake`, and gives the well-formed messages that have arrived."""
        ready = dict(self._poller.poll(round(seconds * 1000)))
        if self._wake_reader.fileno() in ready:
            self._wake_reader.recv(4096)
        if self._authenticator is not None and self._authenticator in ready:
            self._authenticate(self._authenticator)
        for remote, router in self._routers.items():
            if router in ready:
                yield from self._read(router, remote)

    def send(self, peer: Peer, message: protocol.Downward) -> None:
        """Never blocks: a ROUTER drops what is addressed to a peer that has gone."""
        self._routers[peer.remote].send_multipart([peer.identity, *protocol.encode(message)])

    def reject(self, peer: Peer, error: ProtocolError) -> None:
        self.bad_messages += 1
        log.warning("dropped a bad message from %s: %s", self.name_of(peer), printable(str(error)))

    def wake(self) -> None:
        """End the wait in `receive`, from any thread."""
        self._wake_writer.send(b"!")

    def close(self) -> None:
        for own in (*self._routers.values(), self._authenticator):
            if own is not None:
                own.close(0)
        self._wake_reader.close()
        self._wake_writer.close()

    def _router(self, *, remote: bool) -> zmq.SyncSocket:
        router = self._routers[remote] = self._context.socket(zmq.ROUTER)
        self._poller.register(router, zmq.POLLIN)
        return router

    def _read(self, router: zmq.SyncSocket, remote: bool) -> Iterator[tuple[Peer, protocol.Message]]:
        for _ in range(MAX_READ_AT_ONCE):
            try:
                identity, *frames = router.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return
            peer = Peer(remote, identity)
            try:
                yield peer, protocol.decode(frames)
            except protocol.VersionMismatch as error:
                self._refuse_version(peer, error)
            except ProtocolError as error:
                self.reject(peer, error)

    def _refuse_version(self, peer: Peer, error: protocol.VersionMismatch) -> None:
        reason = error.advice(ours="the learner", theirs="the host")
        log.warning("refused a host: %s", reason)
        # An older host would reject our version's header without reading the reason in it.
        frames = protocol.encode(protocol.Refused(reason), version=min(error.version, protocol.VERSION))
        self._routers[peer.remote].send_multipart([peer.identity, *frames])

    def _authenticate(self, handler: zmq.SyncSocket) -> None:
        """Answer one ZAP request (ZeroMQ RFC 27)."""
        version, request, _, address, _, mechanism, *keys = handler.recv_multipart()
        allowed = mechanism == b"CURVE" and hmac.compare_digest(b"".join(keys), self._host_key)
        if not allowed:
            log.warning("refused a host at %s: its token is wrong", address.decode())
        handler.send_multipart([version, request, b"200" if allowed else b"400", b"", b"", b""])
