"""This machine's addresses. Its name alone is not enough: others may not resolve it, or get loopback."""

import contextlib
import fcntl
import ipaddress
import platform
import socket
import struct
import sys

EVERY_INTERFACE = ("*", "0.0.0.0", "[::]")
SIOCGIFADDR = 0x8915


def interfaces() -> dict[str, str]:
    """The first IPv4 address of each network interface, by the interface's name. Empty except on Linux."""
    found: dict[str, str] = {}
    if sys.platform != "linux":
        return found
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # it has none
                answer = fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("40s", name.encode()))
                found[name] = socket.inet_ntoa(answer[20:24])
    return found


def to_announce(listen: str, port: int, announce: str | None) -> list[str]:
    """Where workers should look for a learner with these two settings, in order."""
    if announce:
        host, _, own_port = announce.rpartition(":")
        return [f"{host}:{int(own_port) or port}"]
    host = listen.rpartition(":")[0]
    if host not in EVERY_INTERFACE:
        return [f"{host}:{port}"]
    own = map(ipaddress.ip_address, interfaces().values())
    reachable = [str(ip) for ip in own if not (ip.is_loopback or ip.is_link_local)]
    return [f"{host}:{port}" for host in dict.fromkeys([platform.node(), *reachable])]


def is_loopback(ip: str) -> bool:
    return ipaddress.ip_address(ip).is_loopback


def interface_towards(ip: str) -> str | None:
    """The interface whose address this machine would use to reach that one. No packet is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((ip, 1))
        except OSError:
            return None
        own = probe.getsockname()[0]
    return next((name for name, address in interfaces().items() if address == own), None)
