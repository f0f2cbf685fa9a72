"""Every step that an env finishes is learned from, or kept for the resume."""

import os
import re
import signal
from pathlib import Path

import pytest

import a3c
from a3c.learner.replay.file import ReplayFile
from a3c.storage.checkpoint import Checkpoint
from support.commands import address, checkpoints, metrics, run, status, steps, wait_until, workers
from support.proxy import Proxy
from support.unreliable import finished_steps

ENV = "support.unreliable:Unreliable"
QUICK = {"run_dir": "run", "report_every": 0.05, "workers": 2}
LEARNER = ("learner", "--env", ENV, "--listen", "127.0.0.1:0", "--run-dir", "run", "--report-every", 0.1)
long = pytest.mark.long
MODES = [
    pytest.param({"algo": "ppo", "batch": 256}, id="ppo"),
    pytest.param({"algo": "a3c"}, id="a3c"),
    pytest.param({"algo": "impala"}, id="impala", marks=long),
    pytest.param({"algo": "ppo", "sync": True, "rollout": 128}, id="sync", marks=long),
    pytest.param({"algo": "dqn", "warm_up": 100}, id="dqn", marks=long),
    pytest.param({"algo": "impala", "envs_per_worker": 4}, id="four-envs", marks=long),
]


def assert_all_are_counted(slack):
    counted = Checkpoint.load(checkpoints()[-1]).counters.steps
    print(f"{counted} of {finished_steps()} steps")
    assert finished_steps() - slack <= counted <= finished_steps() and counted == metrics()[-1]["steps"]


@pytest.mark.parametrize("settings", MODES)
def test_a_segfault_every_20_steps_loses_only_the_step_under_way(settings):
    finished = a3c.train(
        ENV, env_args={"chance": 0.05}, callback=lambda m: m["steps"] > 800, **QUICK | settings
    )
    assert finished.metrics["updates"] and sum(worker["restarts"] for worker in workers()) > 10
    assert 0.1 < finished.metrics["failed_episodes"] < 0.9
    assert_all_are_counted(slack=0.05 * finished_steps())


@pytest.mark.long
@pytest.mark.parametrize("settings", MODES[:-1])
@pytest.mark.parametrize("by", ["callback", "time"])
def test_ten_slices_that_each_stop_before_a_batch_fills_lose_nothing(settings, by):
    settings = QUICK | {"env_args": {"pause": 0.01}, "rollout": 128, "steps": "1M"} | settings
    for _ in range(10):
        enough, limit = finished_steps() + 50, (metrics() or [{"seconds": 0}])[-1]["seconds"] + 0.5
        stop = (
            {"callback": lambda _, n=enough: finished_steps() > n}
            if by == "callback"
            else {"time_limit": limit}
        )
        finished = a3c.train(ENV, resume=True, **settings | stop)
    assert finished.metrics["updates"] and finished.metrics["failed_episodes"] == 0
    assert_all_are_counted(slack=0.05 * finished_steps())


def test_a_saved_batch_reaches_the_rule_once():
    settings = QUICK | {"algo": "support.rules:Tallying", "env_args": {"pause": 0.005}, "batch": 400}
    first = a3c.train(ENV, callback=lambda _: finished_steps() > 50, steps=1000, **settings)
    assert Checkpoint.load(checkpoints()[-1]).batch.steps == first.metrics["steps"] > 50
    last = a3c.resume("run")
    saved = Checkpoint.load(checkpoints()[-1])
    assert saved.rule["steps"] == last.metrics["steps"] and saved.batch is None


@pytest.mark.long
@pytest.mark.parametrize("at_once", [False, True])
def test_a_remote_host_loses_nothing_to_segfaults_a_cut_link_or_a_stop_of_either_side(start, at_once):
    settings = (
        "--algo",
        "impala",
        "--env-arg",
        "chance=0.05",
        "--env-arg",
        "pause=0.002",
        "--link-timeout",
        2,
    )
    learner = start(*LEARNER, *settings)

    def goes_on():
        before = steps()
        wait_until(lambda: steps() > before + 150)

    with Proxy(address()) as proxy:
        host = start(
            "worker", "--connect", proxy.address, "--token-file", "run/token", "--env", ENV, "--workers", 2
        )
        goes_on()
        proxy.silent = {"up", "down"}
        host.says("Waiting for the learner")
        proxy.silent = set()
        goes_on()
        learner.process.terminate()
        assert learner.wait() == 143
        learner = start("resume", "run")
        learner.says("joined")
        if not at_once:  # or else a worker that crashed has had no time to repeat its deliveries
            wait_until(steps)
            goes_on()
        host.process.terminate()
        learner.says(" left: ")
    learner.process.terminate()
    assert learner.wait() == 143
    assert_all_are_counted(slack=4)  # a step may finish just as its worker is stopped


def test_a_worker_that_is_killed_from_outside_loses_no_step_and_fails_no_episode(start):
    command = start("train", "--env", ENV, "--env-arg", "pause=0.01", "--workers", 1, *LEARNER[5:])
    killed = {0}
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        before = finished_steps()
        wait_until(lambda n=before: finished_steps() > n + 40 and {w["pid"] for w in workers()} - killed)
        killed.add(pid := workers()[0]["pid"])
        os.kill(pid, number)
    command.says("worker 0: was killed", times=2)
    command.process.terminate()
    assert command.wait() == 143 and metrics()[-1]["failed_episodes"] == 0
    assert_all_are_counted(slack=4)


@long
def test_slow_steps_go_out_by_age_except_under_sync(start):
    slow = ("train", "--env", ENV, "--env-arg", "pause=0.5", "--workers", 1, "--rollout", 1000)
    start(*slow, "--run-dir", "run")
    start(*slow, "--run-dir", "sync", "--sync")
    wait_until(steps)
    wait_until(lambda: status("sync").get("unsent_steps", 0) > 13)
    assert 0 < steps() < 1000 and steps("sync") == 0


@long
def test_a_very_slow_simulator_is_never_silent_and_its_first_update_is_foretold(start):
    slow = ("--env-arg", "pause=2", "--env-arg", "resetting=30", "--workers", 4, "--batch", 100)
    command = start("train", "--env", ENV, *slow, "--run-dir", "run")
    command.says("Waiting for one env to start")
    assert "waiting for one env to start" in run("status", "run").stdout
    foretold, lines = {}, 0
    while not status()["metrics"].get("updates"):
        lines = wait_until(lambda n=lines: (now := command.output.count("\n")) > n and now, seconds=10)
        if (now := status()).get("first_update_in") and now["metrics"]["episodes"]:
            foretold[now["metrics"]["seconds"]] = now["first_update_in"]
    came_at = next(line["seconds"] for line in metrics() if line["updates"])
    at = min(foretold)
    print(f"at {at:.0f} s it foretold {foretold[at]:.0f} s more; it took {came_at - at:.0f} s")
    assert 0.5 < foretold[at] / (came_at - at) < 2
    assert "waiting for the envs to start" in command.output and re.search(
        r"[\d.]+ days left", command.output
    )


@long
def test_a_leak_shows_in_the_status_and_rebuilding_bounds_it_without_losing_a_step(start):
    leaky = ("train", "--env", "support.unreliable:Leaky", "--workers", 1, "--report-every", 0.1)
    command = start(*leaky, "--run-dir", "leaks", "--steps", "1M", "--batch", 64)
    wait_until(lambda: workers("leaks") and workers("leaks")[0]["memory"] > 200e6)
    assert " MB " in run("status", "leaks").stdout
    command.kill()
    Path("leaked").unlink()
    result = run(*leaky, "--run-dir", "run", "--steps", 150, "--rebuild-every", 3)
    assert max(map(int, Path("leaked").read_text().split())) == 3 and result.stderr == ""
    assert (metrics()[-1]["steps"], metrics()[-1]["episodes"], metrics()[-1]["failed_episodes"]) == (
        150,
        15,
        0,
    )


def test_rebuilding_after_every_episode_keeps_hindsight_and_sync():
    settings = {
        "algo": "sac",
        "hindsight": True,
        "sync": True,
        "rollout": 4,
        "workers": 1,
        "replay_size": 500,
    }
    finished = a3c.train("support.stored:Slider", steps=60, rebuild_every=1, run_dir="run", **settings)
    spaces = Checkpoint.load(checkpoints()[-1]).spaces
    rows = ReplayFile(Path("run/replay.bin"), spaces, 500, hindsight=True).rows
    assert workers()[0]["restarts"] > 1 and finished.metrics["dropped"] == 0
    assert (
        rows["has_goals"].sum() == round(finished.metrics["episodes"] * finished.metrics["length_mean"]) > 0
    )
