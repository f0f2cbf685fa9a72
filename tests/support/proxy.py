"""A loopback TCP proxy that can go silent, as a cut cable does, without closing anything."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target, self._sockets = (host, int(port)), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.silent = set()  # of "up" and "down"
        self.bytes = {"up": 0, "down": 0}
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for own in (self._listener, *self._sockets):
            _hang_up(own)
            own.close()

    def hang_up(self):
        """Ends the connections that it has. Returns whether there were any."""
        sockets, self._sockets = self._sockets, []
        for own in sockets:
            _hang_up(own)
            own.close()
        return bool(sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                try:
                    server = socket.create_connection(self._target)
                except OSError:  # as `ssh -L` does
                    client.close()
                    continue
                for own in (client, server):  # before `hang_up` can close them, which would end this thread
                    own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [client, server]
                for route in ((client, server, "up"), (server, client, "down")):
                    threading.Thread(target=self._pump, args=route, daemon=True).start()

    def _pump(self, source, sink, direction):
        cut = False  # once bytes are missing, this connection can never carry another
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if not (cut := cut or direction in self.silent):
                    sink.sendall(data)
                    self.bytes[direction] += len(data)
        if not cut and direction not in self.silent:
            _hang_up(sink)


def _hang_up(own):
    with contextlib.suppress(OSError):
        own.shutdown(socket.SHUT_RDWR)
