"""Signals, a killed launcher or learner, and disks that fail."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

import a3c
from a3c.storage.checkpoint import Checkpoint
from support.commands import checkpoints, goes_on, metrics, run, status, steps, wait_until, workers

FRAGILE = (
    "train",
    "--env",
    "support.faulty:Fragile",
    "--env-arg",
    "pause=0.001",
    "--algo",
    "impala",
    "--workers",
    2,
)
FRAGILE += ("--steps", "1G", "--run-dir", "run", "--report-every", 0.1)


def count(name):
    return len(Path(name).read_text().splitlines()) if Path(name).exists() else 0


@pytest.mark.parametrize(
    ("number", "everyone", "environment"),
    [
        (signal.SIGINT, False, {}),
        (signal.SIGTERM, False, {}),
        (signal.SIGTERM, True, {}),
        (signal.SIGINT, False, {"A3C_PORTABLE": "1"}),
    ],
    ids=["ctrl-c", "term-to-group", "term-to-every-process", "spawn"],
)
def test_a_signal_saves_once_and_lets_every_env_close(start, number, everyone, environment):
    command = start(*FRAGILE, "--env-arg", "closing=0.5", "--env-arg", "child=true", env=environment)
    goes_on()
    others = command.processes() if everyone else []
    os.killpg(command.pid, number)
    for process in others:
        process.send_signal(number)
    assert command.wait() == 128 + number
    assert len(checkpoints()) == 1 and count("closed") == count("built") == 3
    assert (
        "Traceback" not in command.output
        and "a3c resume run" in command.output
        and status()["state"] == "stopped"
    )
    command.leaves_nothing()


def test_a_second_ctrl_c_does_not_wait_and_more_of_them_print_no_traceback(start):
    command = start(*FRAGILE, "--close-timeout", 3600)
    goes_on()
    Path("hang").touch()
    wait_until(lambda: count("hanging"))
    os.killpg(command.pid, signal.SIGINT)
    wait_until(checkpoints)
    wait_until(lambda: os.kill(command.pid, signal.SIGINT) or command.process.poll(), every=0.001)
    assert command.wait() in (130, -signal.SIGINT) and "Traceback" not in command.output
    command.leaves_nothing()


@pytest.mark.long
def test_nothing_survives_a_killed_launcher_and_a_copy_of_its_directory_resumes(start):
    command = start(*FRAGILE, "--algo", "a3c", "--env-arg", "child=true", "--checkpoint-every", 0.2)
    wait_until(checkpoints)
    assert "in use by a live run" in run("resume", "run", expect=2).stderr
    Path("hang").touch()
    wait_until(lambda: count("hanging"))
    named = [
        m.path
        for process in command.processes()
        for m in process.memory_maps()
        if m.path.startswith("/dev/shm")
    ]
    shutil.copytree(
        "run",
        "as another node sees it",
        ignore=lambda _, names: [n for n in names if "partial" in n or "step-" in n],
    )
    command.process.kill()
    command.leaves_nothing()
    assert named and not any(map(os.path.exists, named))
    assert json.loads(run("status", "run", "--json").stdout)["state"] == "died"
    shutil.copytree("run/checkpoints", "as another node sees it/checkpoints", dirs_exist_ok=True)
    saved = Checkpoint.load(checkpoints()[-1]).counters.steps
    assert (
        f"Resuming from step {saved:,}"
        in run("resume", "as another node sees it", "--steps", saved + 50).stdout
    )


@pytest.mark.parametrize("algo", ["a3c", "impala", "a2c"])
def test_a_killed_learner_restarts_under_live_workers(start, algo):
    command = start(*FRAGILE, "--algo", algo, "--checkpoint-every", 0.3)
    wait_until(checkpoints)
    goes_on()
    pids, saved, old = (
        [worker["pid"] for worker in workers()],
        checkpoints()[-1].name,
        status()["learner_pid"],
    )
    os.kill(old, signal.SIGKILL)
    command.says("Resuming from step")
    wait_until(lambda: checkpoints()[-1].name > saved)
    goes_on()
    assert [worker["pid"] for worker in workers()] == pids and count("built") == 3
    assert [line["steps"] for line in metrics()] == sorted(line["steps"] for line in metrics())


def test_a_damaged_or_half_written_checkpoint_falls_back_with_a_warning_and_never_to_scratch():
    a3c.train("CartPole-v1", steps=1000, rollout=32, batch=512, run_dir="run", serial=True)
    a3c.resume("run", steps=2000)
    good, newest = checkpoints()
    Path("run/checkpoints/.step-000000000009999.safetensors.partial").write_bytes(newest.read_bytes()[:99])
    newest.write_bytes(newest.read_bytes()[:-100])
    result = run("resume", "run", "--steps", 1500)
    assert f"{newest} is damaged" in result.stderr and "Resuming from step 1,024" in result.stdout
    assert not list(Path("run").rglob("*.partial")) and metrics()[-1]["steps"] < 2000
    for path in checkpoints():
        path.write_bytes(b"")
    assert "every checkpoint" in run("resume", "run", expect=2).stderr and good.exists()
    shutil.rmtree("run/checkpoints")
    assert "starts from step 0" in run("resume", "run").stderr


def test_a_full_disk_costs_neither_the_training_nor_the_last_good_checkpoint(start):
    command = start(*FRAGILE, "--checkpoint-every", 0.2)
    wait_until(checkpoints)
    resource.prlimit(status()["learner_pid"], resource.RLIMIT_FSIZE, (1000, 1000))
    command.says("could not be saved")
    good = checkpoints()
    goes_on()
    command.process.terminate()
    assert (
        command.wait() == 1
        and "the last checkpoint could not be saved" in command.output
        and checkpoints() == good
    )
    assert "Resuming from step" in run("resume", "run", "--steps", steps()).stdout
