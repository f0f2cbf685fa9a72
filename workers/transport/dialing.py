"""Finds where a learner answers, among the addresses that it may have."""

import socket
from collections.abc import Callable, Iterator, Sequence

DIAL_SECONDS = 3.0
ZMTP_SIGNATURE = b"\xff"


class Dialer:
    """One round over a learner's addresses, which keeps what happened at each.

    ZeroMQ alone would try only one of a name's addresses, and could not tell a wrong token from an `ssh -L`
    that accepts and hangs up because no learner is behind it yet.
    """

    def __init__(self, addresses: Sequence[str], idle: Callable[[], None]) -> None:
        self._addresses, self._idle = addresses, idle
        self._failures: list[str] = []
        self.trying = ""  # the address that `endpoints` is at, as messages name it

    def endpoints(self) -> Iterator[str]:
        """Those at which a ZeroMQ server greets us. Each is dialed only when the next is asked for."""
        tried = set()
        for address in self._addresses:
            host, _, port = address.rpartition(":")
            for ip in self._resolve(address, host.strip("[]")):
                self.trying = address if ip == host.strip("[]") else f"{address} ({ip})"
                self._idle()
                if (ip, port) not in tried and self._is_greeted(ip, int(port)):
                    yield f"tcp://[{ip}]:{port}" if ":" in ip else f"tcp://{ip}:{port}"
                tried.add((ip, port))

    def note(self, failure: str) -> None:
        self._failures.append(f"{self.trying}: {failure}")

    def report(self) -> str:
        return "; ".join(self._failures)

    def _resolve(self, address: str, host: str) -> list[str]:
        try:
            return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
        except (OSError, UnicodeError):
            self._failures.append(f"{address}: the name does not resolve")
            return []

    def _is_greeted(self, ip: str, port: int) -> bool:
        try:
            with socket.create_connection((ip, port), DIAL_SECONDS) as plain:
                greeting = plain.recv(1)
        except TimeoutError:
            self.note(f"no answer within {DIAL_SECONDS:g} s, as behind a firewall")
            return False
        except OSError as error:
            self.note((error.strerror or str(error)).lower())
            return False
        if greeting != ZMTP_SIGNATURE:
            self.note("something answers there, but it is no learner")
        return greeting == ZMTP_SIGNATURE
