"""One run to a directory, on disks whose locks are local to a node or absent; and `a3c stop`."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from a3c.launch.cli import main
from a3c.launch.runs.ownership import Ownership
from a3c.launch.runs.run_directory import RunDirectory
from support.commands import checkpoints, goes_on, run, status, steps, wait_until

TRAIN = ("--env", "support.faulty:Fragile", "--env-arg", "pause=0.001", "--algo", "impala", "--batch", 16)
TRAIN += (
    "--workers",
    1,
    "--steps",
    "1G",
    "--report-every",
    0.1,
    "--checkpoint-every",
    0.2,
    "--run-dir",
    "run",
)


def node(name, locks):
    return [sys.executable, "-m", "support.other_node", name, locks]


@pytest.mark.parametrize("locks", ["local", "absent"])
@pytest.mark.long
def test_a_live_run_on_another_node_counts_as_live(start, locks):
    first = start("train", *TRAIN, program=node("node1", locks))
    goes_on()
    assert "state: running" in run("status", "run", program=node("node2", locks)).stdout
    assert (
        "in use by a live run on node1" in run("resume", "run", program=node("node2", locks), expect=2).stderr
    )
    assert ("has no file locks (Function not implemented)" in first.output) == (locks == "absent")
    assert "Stopped" in run("stop", "run", program=node("node2", locks)).stdout
    assert first.wait() == 0 and not Path("run/alive").exists()


def test_a_silent_run_is_taken_over_and_moves_out_if_it_wakes(start):
    first = start("train", *TRAIN, "--algo", "dqn", "--replay-size", "10k", program=node("node1", "local"))
    wait_until(checkpoints)
    mapped = Path("run/replay.bin").stat()
    for process in (suspended := first.processes()):
        process.send_signal(signal.SIGSTOP)
    second = start("resume", "run", program=node("node2", "local"), env={"DEAD_AFTER_SECONDS": "1"})
    second.says("Resuming from step")
    for process in suspended:
        process.send_signal(signal.SIGCONT)
    first.says("taken by another run")
    goes_on()
    assert "node2" in Path("run/alive").read_text() and "replay starts empty" not in second.output
    assert not os.path.samestat(mapped, Path("run/replay.bin").stat())


def test_a_run_that_finds_anothers_sign_of_life_moves_out(start):
    command = start("train", *TRAIN)
    goes_on()
    theirs = json.dumps({"format": 1, "id": "theirs", "host": "node2", "time": time.time()})
    wait_until(lambda: Path("run/alive").write_text(theirs) and "taken by another run" in command.output)


def test_stop_gives_up_on_a_run_that_is_suspended(start, monkeypatch, capsys):
    command = start("train", *TRAIN)
    goes_on()
    command.process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(Ownership, "dead_after_seconds", 1)
    assert main(["stop", "run"]) == 1 and "does not answer" in capsys.readouterr().err


def test_a_stored_sign_of_life_counts_until_it_is_old(monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "stored/cluster-1", "run")
    for age, is_live in ((5, True), (20, False)):
        monkeypatch.setattr(time, "time", lambda age=age: 1798600000 + age)
        assert RunDirectory("run").is_live == is_live


@pytest.mark.parametrize("flags", [(), ("--serial",)])
@pytest.mark.long
def test_stop_returns_after_the_save_and_does_not_stop_the_resume(start, flags):
    first = start("train", *TRAIN, "--checkpoint-every", "1h", *flags)
    goes_on()
    before = steps()
    said = run("stop", "run").stdout
    assert str(checkpoints()[-1]) in said and status()["state"] == "stopped" and steps() >= before
    assert first.wait() == 0 and "a3c resume run" in first.output
    Path("run/stop").touch()
    start("resume", "run").says("Resuming from step")
    wait_until(lambda: steps() > before + 3000)


def test_stop_ends_a_learner_that_has_no_worker_yet(start):
    learner = start("learner", "--env", "CartPole-v1", "--listen", "127.0.0.1:0", "--run-dir", "run")
    learner.says("Listening")
    assert main(["stop", "run"]) == learner.wait() == 0


def test_stop_refuses_a_folder_that_is_no_run(capsys):
    assert main(["stop", "."]) == 2 and "is not a run directory" in capsys.readouterr().err
