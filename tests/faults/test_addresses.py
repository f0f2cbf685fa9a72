"""How a worker finds the learner, on loopback. tests/system has it between machines."""

import fcntl
import os
import pty
import re
import select
import socket
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from a3c.config import parsers
from a3c.transport import addresses
from support.commands import A3C, address, free_port, run, wait_until

LEARNER = ("learner", "--env", "CartPole-v1", "--listen", "127.0.0.1:0")


def test_a_waiting_worker_says_what_happened_at_each_address(start):
    start(*LEARNER, "--run-dir", "run").says("Listening")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        closed, silent, unnamed = f"localhost:{free_port()}", f"127.0.0.1:{mute.getsockname()[1]}", "a..b:1"
        words = ("--connect", f"{unnamed}, {closed},{silent}", "--token-file", "run/token", "--wait", 0)
        said = run("worker", *words, expect=1).stderr
    assert f"{unnamed}: the name does not resolve" in said and f"{silent}: no answer within 3 s" in said
    assert f"{closed} (127.0.0.1): connection refused" in said


def test_another_run_at_one_of_the_addresses_is_passed_over(start):
    start(*LEARNER, "--run-dir", "other")
    learner = start(*LEARNER, "--run-dir", "run", "--steps", 500)
    connect = f"{address('other')},{address()}"
    said = run("worker", "--connect", connect, "--token-file", "run/token", "--workers", 1).stdout
    assert f"Joined {address()}" in said and learner.wait() == 0


def test_every_interface_is_announced_by_name_and_by_address(monkeypatch):
    assert addresses.interfaces()["lo"] == "127.0.0.1" and addresses.interface_towards("127.0.1.1") == "lo"
    own = {"lo": "127.0.0.1", "eth0": "10.1.2.3", "usb0": "169.254.0.2", "ib0": "10.9.2.3"}
    monkeypatch.setattr(addresses, "interfaces", lambda: own)
    expected = [f"{socket.gethostname()}:7", "10.1.2.3:7", "10.9.2.3:7"]
    assert addresses.to_announce("*:0", 7, None) == expected
    assert addresses.to_announce("10.9.2.3:0", 7, None) == ["10.9.2.3:7"]


@pytest.mark.parametrize(
    ("typed", "announced"),
    [
        ("gate", "gate:7"),
        (" tcp://gate.example:80 ", "gate.example:80"),
        ("[::1]", "[::1]:7"),
        ("1.2.3.4", "1.2.3.4:7"),
    ],
)
def test_the_announced_address_may_leave_out_the_port(typed, announced):
    assert addresses.to_announce("*:0", 7, parsers.host_and_any_port(typed)) == [announced]


@pytest.mark.parametrize("typed", ["5555", "*:5555", "0.0.0.0", "", "a b", "fe80::1"])
def test_an_address_that_nobody_could_dial_is_not_announced(typed):
    with pytest.raises(ValueError, match=r"names no host|is not HOST:PORT"):
        parsers.host_and_any_port(typed)


def test_a_resume_keeps_its_port_whatever_is_announced(start):
    ports = []
    for _ in range(2):
        learner = start(*LEARNER, "--run-dir", "run", "--resume", "--announce", "localhost")
        learner.says("--connect localhost:")
        ports.append(address())
        learner.process.terminate()
        learner.wait()
    assert ports[0] == ports[1]


def test_the_command_on_a_terminal_of_80_columns_can_be_pasted(start):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    variables = {"TERM": "xterm", "COLUMNS": "80", "PATH": f"{Path(A3C).parent}:{os.environ['PATH']}"}
    words = [A3C, *LEARNER, "--steps", "2000", "--run-dir", "a run with a name that is long enough to wrap"]
    shown = bytearray()

    def read():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return re.sub(r"\x1b\[[\d;?]*\w|\r", "", shown.decode(errors="ignore"))

    learner = subprocess.Popen(words, stdout=terminal, stderr=terminal, env=os.environ | variables)
    try:
        pasted = wait_until(lambda: re.search(r"(A3C_TOKEN=.*)\n", read()))[1]
        assert re.search(r"--token-file '.* to wrap/token'\n", read())
        worker = start("-c", pasted, program=["bash"], env=variables)
        wait_until(lambda: read() and learner.poll() is not None)
        assert worker.wait() == learner.wait() == 0
    finally:
        learner.kill()
        os.close(screen)
        os.close(terminal)
