"""Workers and ranks that must find a learner on another machine."""

import re
import shlex
import sys
from pathlib import Path

import psutil
import pytest

from support.cluster import ADDRESSES, machines
from support.commands import A3C, checkpoints, goes_on, metrics, run, status, wait_until

pytestmark = pytest.mark.system
LEARNER = (A3C, "learner", "--env", "CartPole-v1", "--run-dir", "run")


@pytest.fixture
def network():
    with machines() as started:
        yield started


@pytest.mark.parametrize("meaning", ["", "127.0.1.1 node1\n"], ids=["unknown", "loopback"])
@pytest.mark.parametrize("by", ["command", "directory"])
def test_a_worker_joins_whatever_the_learners_name_means_to_it(start, network, meaning, by):
    (network.home / "node2.hosts").write_text(f"127.0.0.1 localhost\n{meaning}")
    learner = start(*LEARNER, "--steps", 1000, program=network.on("node1"))
    learner.says("--token-file")
    printed = shlex.split(re.search(r"a3c (worker --connect node1:.*)", learner.output)[1])
    words = printed if by == "command" else ["worker", "--connect", "./run"]
    said = run(A3C, *words, program=network.on("node2")).stdout
    assert f"Joined {ADDRESSES['node1']}:" in said and learner.wait() == 0


def test_the_manuals_tunnel_through_a_login_node(start, network):
    """The SSH server is on the worker's own loopback, so the tunnel is the only way that is taken."""
    for name in ("host", "user"):
        run("-q", "-t", "ed25519", "-N", "", "-f", name, program=["ssh-keygen"])
    Path("/run/sshd").mkdir(exist_ok=True)
    settings = {"ListenAddress": "127.0.0.1", "HostKey": Path("host").absolute(), "StrictModes": "no"}
    settings |= {"AuthorizedKeysFile": Path("user.pub").absolute(), "PidFile": "none"}
    options = [f"-o{name}={value}" for name, value in settings.items()]
    login = network.on("login")
    start("/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", *options, program=login).says("Server listening")
    Path("known").write_text(f"127.0.0.1 {Path('host.pub').read_text()}")

    def tunnel():
        own = ("-F", "/dev/null", "-i", "user", "-oUserKnownHostsFile=known", "-oBatchMode=yes")
        return start("ssh", *own, "-N", "-L", f"5555:{ADDRESSES['node1']}:6000", "127.0.0.1", program=login)

    flags = (
        "--listen",
        "*:6000",
        "--target-return",
        200,
        "--report-every",
        0.2,
        "--announce",
        "localhost:5555",
    )
    env = ("--env", "support.faulty:Fragile")
    Path("brake").touch()
    learner = start(*LEARNER, *env, *flags, "--batch", 64, program=network.on("node1"))
    learner.says("--connect localhost:5555 ")
    first = tunnel()
    worker = start(
        A3C, "worker", "--connect", "localhost:5555", *env, "--token-file", "run/token", program=login
    )
    goes_on()
    first.kill()
    worker.says("localhost:5555 (127.0.0.1): the connection closed")
    tunnel()
    Path("brake").unlink()
    assert learner.wait() == worker.wait() == 0 and metrics()[-1]["return_mean"] >= 200


def test_torchrun_on_two_machines_restarts_with_counts_that_differ(start, network):
    """The second machine's agent counts the death of its rank. The first's sees only a new rendezvous."""
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=3")
    torchrun += ("--rdzv-backend=c10d", f"--rdzv-endpoint={ADDRESSES['node1']}:29400", "--rdzv-id=run")
    env = ("--env", "support.faulty:Fragile")
    flags = ("--algo", "impala", "--batch", 16, "--envs-per-worker", 2, "--steps", "5k")
    flags += ("--checkpoint-every", 0.5, "--report-every", 0.2)
    Path("brake").touch()
    agents = [
        start(
            *(*torchrun, f"--local-addr={ADDRESSES[name]}", f"--rdzv-conf=is_host={int(name == 'node1')}"),
            *("--no-python", *LEARNER, *env, *flags),
            program=network.on(name),
        )
        for name in ("node1", "node2")
    ]
    worker = start(A3C, "worker", "--connect", "./run", *env, "--workers", 1, program=network.on("node3"))
    wait_until(lambda: checkpoints() and status()["metrics"].get("updates"))
    [second] = psutil.Process(agents[1].pid).children()
    second.kill()
    agents[0].says("Resuming from step")
    goes_on()
    Path("brake").unlink()
    assert [command.wait() for command in (*agents, worker)] == [0, 0, 0]
