"""Hosts that attach over TCP, on loopback."""

import dataclasses
import os
import re
import shlex
import signal
import socket
import stat
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq

from a3c.storage.checkpoint import Checkpoint
from a3c.transport import protocol
from a3c.transport.tokens import Token
from a3c.workers.transport.connection import LearnerConnection
from support.commands import (
    address,
    checkpoints,
    free_port,
    goes_on,
    metrics,
    run,
    status,
    steps,
    wait_until,
    workers,
)
from support.parts import collect
from support.proxy import Proxy

FRAGILE = ("--env", "support.faulty:Fragile")
LEARNER = (
    "learner",
    "--listen",
    "127.0.0.1:0",
    "--algo",
    "impala",
    "--steps",
    "1G",
    "--run-dir",
    "run",
    "--report-every",
    0.1,
)
TOKEN = ("--token-file", "run/token")
GENTLE = (*FRAGILE, "--env-arg", "pause=0.001", "--batch", 16)


def hosts():
    return {host["name"]: host for host in status()["hosts"]}


@pytest.mark.long
def test_the_printed_command_joins_and_an_a3c_run_learns_from_remote_steps(start):
    learner = start("train", "--algo", "a3c", *FRAGILE, "--preset", "cartpole", "--env-arg", "pause=0.001",
                    "--workers", 1, "--listen", "127.0.0.1:0", "--steps", "3M", "--target-return", 475,
                    "--envs-per-worker", 16, "--rollout", 16, "--run-dir", "run")  # fmt: skip
    learner.says("--token-file")
    worker = start(*shlex.split(re.search(r"a3c (worker .*)", learner.output)[1]), "--env-arg", "pause=0")
    assert learner.wait() == worker.wait() == 0 and metrics()[-1]["return_mean"] >= 475
    assert 0 < hosts()["local"]["steps"] < 0.2 * steps()
    assert {
        stat.S_IMODE(Path("run", name).stat().st_mode) for name in ("token", "address", "learner.key")
    } == {0o600}
    assert Path("run/token").read_text().strip() not in learner.output + Path("run/log.txt").read_text()


@pytest.mark.parametrize("algo", ["a3c", "impala", "ppo"])
@pytest.mark.long
def test_a_learner_without_the_simulator_takes_any_spaces_from_its_first_worker(start, algo):
    Path("elsewhere").mkdir()
    Path("elsewhere/only_there.py").write_text("from support.tasks import Everything")
    env = ("--env", "only_there:Everything")
    worker = start(
        "worker",
        "--connect",
        "./run",
        *env,
        "--workers",
        1,
        env={"PYTHONPATH": f"elsewhere:{os.environ['PYTHONPATH']}"},
    )
    learner = start(
        *LEARNER, *env, "--algo", algo, "--recurrent", "gru", "--steps", 200, "--batch", 64, "--epochs", 1
    )
    assert learner.wait() == worker.wait() == 0
    assert metrics()[-1]["updates"] >= 3 and metrics()[-1]["bad_messages"] == 0


@pytest.mark.parametrize("host", ["localhost", "[::1]"])
def test_host_names_ipv6_and_a_token_in_the_environment(start, host):
    if host == "[::1]":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("no IPv6 on loopback")
    learner = start(*LEARNER, "--env", "CartPole-v1", "--listen", f"{host}:0", "--steps", 2000)
    run(
        "worker",
        "--connect",
        address(),
        "--workers",
        1,
        env=os.environ | {"A3C_TOKEN": Path("run/token").read_text()},
    )
    assert learner.wait() == 0 and address().startswith(host)


def test_only_the_runs_own_token_gets_in(start):
    learner = start(*LEARNER, "--env", "CartPole-v1")
    connect, own = (
        ("worker", "--connect", address(), "--workers", 1),
        Token.parse(Path("run/token").read_text()),
    )
    assert "no token" in run(*connect, expect=2).stderr
    for text in (
        "hunter2",
        dataclasses.replace(own, host_secret=bytes(range(32))).text(),
        Token.of(bytes(range(32))).text(),
    ):
        Path("bad").write_text(text)
        assert "the token is wrong" in run(*connect, "--token-file", "bad", expect=2).stderr
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        plain.linger, monitor = 0, plain.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        plain.connect(f"tcp://{address()}")
        plain.send_multipart(protocol.encode(protocol.Hello()))
        assert monitor.poll(60_000) and not plain.poll(0)
        monitor.close()
    assert "joined" not in learner.output and "its token is wrong" in learner.output
    Path("saved on windows").write_bytes(b"\xef\xbb\xbf" + own.text().encode() + b"\r\n")
    start(*connect, "--token-file", "saved on windows").says("Joined")


@pytest.mark.long
def test_a_mismatch_is_refused_and_both_sides_say_why(start):
    learner = start(*LEARNER, *GENTLE, "--workers", 1)
    for own, reason in (
        ((), "--env support.faulty:Fragile"),
        (("--env", "Acrobot-v1", "--env-arg", "oops=1"), "unknown argument"),
        (("--env", "support.faulty:other_spaces"), "the env's observations"),
        ((*FRAGILE, "--env-arg", "version='2'"), "version: '2' where the run has '1'"),
        ((*FRAGILE, "--model", "support.models:plain"), "the network has"),
    ):
        assert reason in run("worker", "--connect", address(), *TOKEN, *own, expect=2).stderr
        learner.says(reason)
    goes_on()
    assert list(hosts()) == ["local"]


def test_a_worker_does_not_import_what_the_learner_names(start):
    Path("named.py").write_text("open('imported', 'w')")
    for flag in ("--env", "--wrapper", "--model"):
        start(*LEARNER, "--env", "CartPole-v1", flag, "named:Thing", "--run-dir", flag[2:])
        assert f"{flag} named:Thing" in run("worker", "--connect", f"./{flag[2:]}", expect=2).stderr
    assert not Path("imported").exists()


def test_bad_messages_are_counted_and_disturb_nobody(start):
    learner = start(*LEARNER, *GENTLE, "--workers", 1)
    _, policy, good = collect("support.faulty:Fragile", rollout=16)
    where, token = f"tcp://{address()}", Token.parse(Path("run/token").read_text())
    with zmq.Context() as context, closing(LearnerConnection(context, where, token, 60)) as link:
        link.forward([msgspec.msgpack.encode([99, {}]), b""])
        learner.says("protocol version 99")
        assert "version 99" in wait_until(lambda: next(link.receive(), None)).reason
        digest = link.request(protocol.Hello(), lambda: None).digest
        join = protocol.Join("rogue\x1b[2J", 5, 1, policy.spaces, str(policy.layout), digest)
        lease = link.request(join, lambda: None).lease
        delivery = protocol.Delivery(lease, 0, 1, 0, good, [], 0)
        spoiled = [
            dataclasses.replace(good, rewards=good.rewards * np.inf),
            dataclasses.replace(good, actions=good.actions - 5),
        ]
        bad = [
            msgspec.structs.replace(delivery, **change)
            for change in ({"worker": 9}, {"version": 10**9}, *({"rollout": r} for r in spoiled))
        ]
        for message in (*bad, protocol.Progress(lease, 0, np.zeros((3, 5))), protocol.Finished()):
            link.send(message)
        link.forward([b"\xc1 nonsense"])
        wait_until(lambda: status()["metrics"].get("bad_messages") == 7)
        goes_on()
        # It has never acknowledged its first weights, so none are queued for it.
        assert not any(isinstance(message, protocol.Weights) for message in link.receive())
    assert "\x1b" not in learner.output and workers()[0]["drops"] == 0


@pytest.mark.long
def test_a_host_that_weights_do_not_reach_is_named_and_rejoins(start):
    learner = start(*LEARNER, *GENTLE, "--workers", 1, "--link-timeout", 6)
    with Proxy(address()) as proxy:
        worker = start(
            "worker", "--connect", proxy.address, *TOKEN, *FRAGILE, "--workers", 1, "--name", "far"
        )
        worker.says("Joined")
        proxy.silent = {"down"}
        learner.says("weights have not reached far")
        goes_on()
        proxy.silent = set()
        worker.says("Joined", times=2)


@pytest.mark.long
def test_workers_rejoin_a_resumed_learner_with_their_simulators_still_up(start):
    learner = start(*LEARNER, *GENTLE)
    where, token = address(), Path("run/token").read_text()
    with Proxy(where) as tunnel:
        fixed = start(
            "worker", "--connect", tunnel.address, *TOKEN, *FRAGILE, "--workers", 1, "--name", "fixed"
        )
        following = start("worker", "--connect", "run", *FRAGILE, "--workers", 1, "--name", "following")
        impatient = start("worker", "--connect", where, *TOKEN, *FRAGILE, "--workers", 1, "--wait", 1)
        wait_until(lambda: len(workers()) == 3 and all(worker["steps"] for worker in workers()))
        built = Path("built").read_text()
        learner.process.terminate()
        assert learner.wait() == 143 and impatient.wait() == 1 and "no learner for 1 s" in impatient.output

        learner = start("resume", "run")
        for worker in (fixed, following):
            worker.says("Joined", times=2)
        goes_on()
        assert (address(), Path("run/token").read_text()) == (where, token)
        learner.process.terminate()
        learner.wait()

        learner = start("resume", "run", "--listen", f"127.0.0.1:{free_port()}", "--steps", steps() + 300)
        assert learner.wait() == following.wait() == 0 and fixed.process.poll() is None
    assert Path("built").read_text() == built


@pytest.mark.long
def test_one_run_reaches_its_target_through_every_fault(start):
    Path("brake").touch()  # the envs crawl until every fault has struck, so the target is not reached first
    settings = (
        "--preset",
        "cartpole",
        "--envs-per-worker",
        4,
        "--algo",
        "impala",
        "--batch",
        64,
        "--steps",
        "5M",
        "--target-return",
        475,
    )
    limits = ("--checkpoint-every", 1, "--env-timeout", 4, "--link-timeout", 4, "--report-every", 0.1)
    train = start(
        "train", *FRAGILE, *settings, *limits, "--workers", 3, "--listen", "127.0.0.1:0", "--run-dir", "run"
    )
    attach = ("worker", *TOKEN, *FRAGILE, "--workers", 2)
    with Proxy(address()) as proxy:
        cut = start(*attach, "--connect", proxy.address, "--name", "cut")
        leaver = start(*attach, "--connect", address(), "--name", "leaver")
        wait_until(lambda: len(workers()) == 7)

        killed = {0}
        while len(killed) <= 50:
            for worker in wait_until(
                lambda: [w for w in workers() if w["pid"] not in killed and w["unsent_steps"] > 12]
            ):
                os.kill(worker["pid"], signal.SIGKILL)
                killed.add(worker["pid"])

        Path("hang").touch()
        wait_until(lambda: any("hung" in (worker["last_error"] or "") for worker in workers()))

        leaver.process.kill()
        train.says("leaver is lost")
        returned = start(*attach, "--connect", address(), "--name", "leaver")
        returned.says("Joined")

        proxy.silent, joins = {"up", "down"}, cut.output.count("Joined")
        train.says("cut is lost")
        proxy.silent = set()
        cut.says("Joined", times=joins + 1)

        seen = metrics()[-1]["seconds"]
        os.kill(status()["learner_pid"], signal.SIGKILL)
        train.says("Resuming from step")
        resumed_at = int(re.search(r"Resuming from step ([\d,]+)", train.output)[1].replace(",", ""))
        [saved] = [own for own in map(Checkpoint.load, checkpoints()) if own.counters.steps == resumed_at]
        assert seen - saved.counters.seconds < 1 + 2  # one interval, and a margin for a busy machine
        cut.says("Joined", times=joins + 2)
        returned.says("Joined", times=2)

        Path("brake").unlink()
        assert train.wait() == cut.wait() == returned.wait() == 0
    assert "reached its target" in train.output and metrics()[-1]["return_mean"] >= 475
    for command in (train, cut, leaver, returned):
        command.leaves_nothing()


@pytest.mark.long
def test_a_host_follows_env_settings_that_a_resume_changed(start):
    learner = start(*LEARNER, "--env", "CartPole-v1", "--preset", "none")
    worker = start("worker", "--connect", "./run", "--workers", 1)
    goes_on()
    learner.process.terminate()
    learner.wait()
    run("learner", "--resume", "--run-dir", "run", "--max-episode-steps", 2, "--steps", steps() + 2000)
    assert worker.wait() == 0 and metrics()[-1]["length_mean"] == 2 and address().startswith("127.0.0.1:")


@pytest.mark.long
def test_a_host_takes_new_timeouts_with_its_simulators_still_up(start):
    learner = start(*LEARNER, *GENTLE)
    worker = start("worker", "--connect", "./run", *FRAGILE, "--workers", 1)
    goes_on()
    learner.process.terminate()
    learner.wait()
    built = Path("built").read_text()
    start("resume", "run", "--env-timeout", 3, "--lr", 1e-4)
    worker.says("Joined", times=2)
    assert Path("built").read_text() == built
    Path("hang").touch()
    worker.says("hung for 3 s")


@pytest.mark.long
def test_a_host_follows_a_new_run_with_other_rollouts(start):
    learner = start(*LEARNER, *GENTLE)
    worker = start("worker", "--connect", "./run", *FRAGILE, "--workers", 1)
    goes_on()
    learner.process.terminate()
    learner.wait()
    Path("run").rename("old")
    run(*LEARNER, *GENTLE, "--rollout", 4, "--hidden", 8, "--steps", 64)
    assert worker.wait() == 0 and metrics()[-1]["bad_messages"] == 0


def test_a_synchronous_run_takes_in_a_late_host_at_lag_zero(start):
    start(*LEARNER, *GENTLE, "--algo", "support.rules:Slow", "--sync", "--workers", 1, "--rollout", 4)
    goes_on()
    start("worker", "--connect", "./run", *FRAGILE, "--workers", 2)
    wait_until(lambda: len(workers()) == 3 and all(worker["steps"] > 20 for worker in workers()))
    assert {line["lag_mean"] for line in metrics()} <= {None, 0}
