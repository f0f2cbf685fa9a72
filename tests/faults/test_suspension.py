"""Processes that stand still: a hung learner, a suspended run, and a disk that is slow."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from support.commands import address, checkpoints, goes_on, run, status, wait_until, workers

FRAGILE = ("--env", "support.faulty:Fragile")
RUN = (*FRAGILE, "--env-arg", "pause=0.005", "--algo", "impala", "--batch", 32, "--steps", "1G")
RUN += ("--run-dir", "run", "--report-every", 0.1)


@pytest.mark.long
def test_a_hung_learner_is_restarted_under_live_workers(start):
    command = start("train", *RUN, "--workers", 1, "--link-timeout", 1, "--checkpoint-every", 0.2)
    wait_until(checkpoints)
    goes_on()
    [worker], hung = workers(), status()["learner_pid"]
    os.kill(hung, signal.SIGSTOP)
    command.says("the learner hung for 10 s and was killed; restarting it")
    command.says("Resuming from step")
    wait_until(lambda: status()["learner_pid"] != hung)
    goes_on()
    assert workers()[0]["pid"] == worker["pid"]


@pytest.mark.long
def test_a_learner_whose_update_hangs_is_restarted(start):
    command = start("train", *RUN, "--algo", "support.rules:Hangs", "--workers", 1, "--link-timeout", 1)
    goes_on()
    Path("hang-update").touch()
    command.says("the learner hung for 10 s and was killed; restarting it")
    command.says("training starts from step 0")
    goes_on()


def test_a_stop_signal_reaches_a_suspended_learner_and_it_saves(start):
    command = start("train", *RUN, "--workers", 1, "--link-timeout", 3600)
    goes_on()
    os.kill(status()["learner_pid"], signal.SIGSTOP)
    command.process.terminate()
    assert command.wait() == 128 + signal.SIGTERM and len(checkpoints()) == 1
    command.leaves_nothing()


@pytest.mark.long
def test_a_suspended_run_shows_as_silent_and_loses_no_simulator_or_host(start):
    limits = ("--env-timeout", 5, "--link-timeout", 5)
    learner = start("train", *RUN, *limits, "--workers", 2, "--listen", "127.0.0.1:0")
    address()
    host = start("worker", "--connect", "run/", *FRAGILE, "--workers", 1)
    wait_until(lambda: len(workers()) == 3 and all(worker["steps"] for worker in workers()))
    assert "silent_seconds" not in json.loads(run("status", "run", "--json").stdout)
    pids, processes = [worker["pid"] for worker in workers()], learner.processes() + host.processes()
    for process in processes:
        process.suspend()
    wait_until(lambda: time.time() - status()["time"] > 11)
    assert "state: running, but silent for 0:00:" in run("status", "run").stdout
    for process in processes:  # the launchers first, so that each finds its children still silent
        process.resume()
    goes_on()
    assert [worker["pid"] for worker in workers()] == pids
    assert "warning" not in learner.output + host.output and host.output.count("Joined") == 1


@pytest.mark.long
def test_a_save_that_outlasts_the_link_timeout_drops_no_host(start):
    slow_disk = ("--algo", "support.rules:OnASlowDisk", "--checkpoint-every", 1, "--link-timeout", 4)
    learner = start("learner", *RUN, *slow_disk, "--listen", "127.0.0.1:0")
    address()
    host = start("worker", "--connect", "run/", *FRAGILE, "--workers", 1)
    goes_on()
    Path("slow-disk").touch()
    wait_until(Path("saving").exists)
    began = time.monotonic()
    while time.monotonic() - began < 10:
        goes_on()
    saved = checkpoints()
    Path("slow-disk").unlink()
    wait_until(lambda: checkpoints() != saved)
    assert "warning" not in learner.output and host.output.count("Joined") == 1
