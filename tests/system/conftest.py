import contextlib
import os
import signal
import subprocess

import pytest


@pytest.fixture(scope="module")
def namespace():
    """The words that run a command in a network namespace of our own, from which nothing can be reached."""
    name = f"a3c-test-{os.getpid()}"
    inside = ["ip", "netns", "exec", name]
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        # Slurm resolves no name on a host that has only a loopback address.
        for line in (
            "link set lo up",
            "link add name near type veth peer name far",
            "address add 10.77.1.1/24 dev near",
            "link set dev near up",
        ):
            subprocess.run([*inside, "ip", *line.split()], check=True)
        yield inside
    finally:
        for pid in subprocess.check_output(["ip", "netns", "pids", name]).split():  # Ray's agents outlive it
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        subprocess.run(["ip", "netns", "delete", name], check=True)
