"""A learner and three hosts on the uneven env: on loopback, and in network namespaces with delay. Needs root.

The delay is added here, packet by packet between TUN devices, because not every kernel has netem.
"""

import argparse
import contextlib
import fcntl
import os
import queue
import shlex
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from race import race
from suite import spread

A3C = str(Path(sys.executable).with_name("a3c"))
HOSTS, WORKERS_EACH, ONE_WAY_SECONDS = 3, 5, 0.05
COLUMNS = ("seconds", "steps", "steps_per_s", "startup_s", "pss_mb")
LEARNER_ADDRESS = "10.77.0.1"
TUNSETIFF, IFF_TUN_NO_PI = 0x400454CA, 0x1001


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


def tunnel_end(namespace: str, name: str, address: str, peer: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN_NO_PI))
    ip("link", "set", name, "netns", namespace)
    ip("-n", namespace, "address", "add", address, "peer", peer, "dev", name)
    ip("-n", namespace, "link", "set", name, "up")
    return descriptor


def delay(source: int, sink: int) -> None:
    packets: queue.SimpleQueue[tuple[bytes, float]] = queue.SimpleQueue()

    def read() -> None:
        with contextlib.suppress(OSError):
            while True:
                packets.put((os.read(source, 65536), time.monotonic() + ONE_WAY_SECONDS))

    def write() -> None:
        with contextlib.suppress(OSError):
            while True:
                packet, due = packets.get()
                time.sleep(max(0, due - time.monotonic()))
                os.write(sink, packet)

    for job in (read, write):
        threading.Thread(target=job, daemon=True).start()


@contextlib.contextmanager
def distant_hosts() -> Iterator[list[str]]:
    """The learner's namespace, then each host's. They reach nothing but each other."""
    names = [f"a3c{os.getpid()}n{i}" for i in range(HOSTS + 1)]
    with contextlib.ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        for i, name in enumerate(names[1:], 2):
            near = tunnel_end(names[0], f"{name}a", LEARNER_ADDRESS, f"10.77.0.{i}")
            far = tunnel_end(name, f"{name}b", f"10.77.0.{i}", LEARNER_ADDRESS)
            delay(near, far)
            delay(far, near)
        yield names


def run_once(namespaces: list[str], address: str, algo: str, seed: int) -> dict[str, float | None]:
    env = ["--env", "metered:Uneven-CartPole-v1"]
    with tempfile.TemporaryDirectory() as folder:
        learner = [
            "learner",
            *env,
            "--algo",
            algo,
            "--seed",
            str(seed),
            "--listen",
            f"{address}:0",
            "--run-dir",
            folder,
        ]
        commands = [learner, *[["worker", "--connect", folder, *env, "--workers", str(WORKERS_EACH)]] * HOSTS]
        lines = [
            shlex.join(["ip", "netns", "exec", name, A3C, *words])
            for name, words in zip(namespaces, commands, strict=True)
        ]
        return race(["bash", "-c", f"trap wait INT; {' & '.join(lines)} & wait"], 180, 475)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with distant_hosts() as names:
        places = {"loopback": ([names[0]] * len(names), "127.0.0.1"), "delayed": (names, LEARNER_ADDRESS)}
        runs = [
            {name: run_once(*place, arguments.algo, seed + 1) for name, place in places.items()}
            for seed in range(arguments.seeds)
        ]
    print(f"| {arguments.algo} | {' | '.join(COLUMNS)} |")
    for name in places:
        print(f"| {name} | {' | '.join(spread([run[name][column] for run in runs]) for column in COLUMNS)} |")
        print(
            f"{name}: missed the target in {sum(run[name]['seconds'] is None for run in runs)} runs",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
