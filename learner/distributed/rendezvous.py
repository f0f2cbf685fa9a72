"""How the ranks find each other, through the key-value store at MASTER_ADDR and MASTER_PORT."""

import logging
import os
import secrets
import socket
import time
from datetime import timedelta

from torch.distributed import PrefixStore, Store, TCPStore  # type: ignore[attr-defined]

from a3c.errors import RunFailed, UsageError
from a3c.transport.addresses import interface_towards, is_loopback

log = logging.getLogger(__name__)


def meet(rank: int, size: int, timeout: timedelta) -> Store:
    """Returns the part of the store that this start of the ranks has to itself."""
    name, port = _variable("MASTER_ADDR"), int(_variable("MASTER_PORT"))
    master = _resolve(name)
    if rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        listener = _listen(name, master, port).detach()
        shared = TCPStore(master, port, is_master=True, timeout=timeout, master_listen_fd=listener)
    else:
        shared = TCPStore(master, port, is_master=False, timeout=timeout)
    key = _ask_for_key(shared, rank) if rank else _hand_out_key(shared, size, timeout)
    store = PrefixStore(key, shared)
    store.set(f"master/{rank}", master)
    _choose_interface([store.get(f"master/{each}").decode() for each in range(size)])
    return store


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise UsageError(f"several learners need {name}, as torchrun and `a3c launch` set it")
    return value


def _resolve(name: str) -> str:
    try:
        found = socket.getaddrinfo(name.strip("[]"), None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise RunFailed(f"MASTER_ADDR, {name}, does not resolve on this machine") from error
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def _listen(name: str, master: str, port: int) -> socket.socket:
    """torch would listen on every interface, and its store asks nobody who they are."""
    family = socket.AF_INET6 if ":" in master else socket.AF_INET
    if is_loopback(master) and name not in (master, "localhost") and not _on_one_machine():
        log.warning(
            "MASTER_ADDR, %s, means loopback here, so the ranks' store listens on every interface; "
            "give an address to narrow that",
            name,
        )
        master = ""
    try:
        return socket.create_server((master, port), family=family)
    except OSError as error:
        raise RunFailed(f"rank 0 cannot listen on MASTER_ADDR {name}, port {port}: {error}") from error


# torchrun keeps its store across restarts, and the old addresses in it lead nowhere. Its count of restarts
# cannot tell the starts apart, since each node counts only its own failures. So rank 0 draws a key for this
# start, and answers each rank's latest request with it.
def _hand_out_key(store: Store, size: int, timeout: timedelta) -> str:
    key, deadline = f"a3c/{secrets.token_hex(8)}", time.monotonic() + timeout.total_seconds()
    while missing := [rank for rank in range(1, size) if not store.check([f"{key}/taken/{rank}"])]:
        if time.monotonic() > deadline:
            raise RunFailed(f"learner rank {missing[0]} did not come within {timeout.total_seconds():g} s")
        for rank in missing:
            if store.check([f"a3c/request/{rank}"]):
                store.set(f"a3c/answer/{store.get(f'a3c/request/{rank}').decode()}", key)
        time.sleep(0.02)
    return key


def _ask_for_key(store: Store, rank: int) -> str:
    request = secrets.token_hex(8)
    store.set(f"a3c/request/{rank}", request)
    key = store.get(f"a3c/answer/{request}").decode()
    store.set(f"{key}/taken/{rank}", "")
    return key


def _choose_interface(masters: list[str]) -> None:
    """`masters` has what MASTER_ADDR means to each rank.

    Left to itself, gloo listens on whatever this machine's name resolves to, which is often loopback.
    """
    distant = [master for master in masters if not is_loopback(master)]
    towards = distant[0] if distant and not _on_one_machine() else "127.0.0.1"
    if interface := interface_towards(towards):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    elif "GLOO_SOCKET_IFNAME" not in os.environ:
        log.warning("no interface was found that leads to %s; GLOO_SOCKET_IFNAME names one", towards)


def _on_one_machine() -> bool:
    return os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]
