"""Envs and workers that raise, crash, hang or are killed."""

import ast
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.storage.checkpoint import Checkpoint
from support.commands import checkpoints, goes_on, metrics, run, status, steps, wait_until, workers

ENDLESS = ("--steps", "1G", "--run-dir", "run", "--report-every", 0.1)
FRAGILE = (
    "train",
    "--env",
    "support.faulty:Fragile",
    "--algo",
    "impala",
    "--env-arg",
    "pause=0.001",
    *ENDLESS,
)


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


@pytest.mark.parametrize(
    ("fault", "reason", "where", "restarts"),
    [
        ("raise", "the solver diverged", "in step", 0),
        ("segfault", "Segmentation fault", "in step", 1),
        ("hang", "hung for 3 s", "in hang_holding_the_gil", 1),
    ],
)
def test_a_fault_is_shown_counted_and_survived(start, fault, reason, where, restarts):
    command = start(*FRAGILE, "--workers", 1, "--env-timeout", 3)
    goes_on()
    Path(fault).touch()
    command.says(reason)
    wait_until(lambda: len(lines("built")) == 3)  # the probe's, the first, and its replacement
    goes_on()
    [worker] = workers()
    assert (worker["restarts"], worker["lost_episodes"]) == (restarts, 1) and reason in worker["last_error"]
    assert where in Path("run/log.txt").read_text() and reason in run("status", "run").stdout


@pytest.mark.long
def test_a_merely_slow_env_is_left_alone_and_its_progress_shows(start):
    command = start(
        *FRAGILE, "--workers", 1, "--envs-per-worker", 10, "--env-arg", "pause=0.4", "--env-timeout", 3
    )
    wait_until(lambda: status().get("unsent_steps"))
    assert steps() == 0 and workers()[0]["restarts"] == 0 and workers()[0]["time_shares"]["simulator"] > 0.5
    assert "hung" not in command.output and "bottleneck: the simulator" in run("status", "run").stdout


@pytest.mark.parametrize(
    ("env", "reason"), [("cannot_start", "no licence server"), ("Fragile", "the solver diverged")]
)
def test_an_env_that_always_fails_ends_the_run_with_its_traceback(env, reason):
    Path("always-raise").touch()
    with pytest.raises(a3c.RunFailed, match=f"(?s)Traceback.*{reason}"):
        a3c.train(f"support.faulty:{env}", env_args={"pause": 0.001} if env == "Fragile" else {})


def test_an_env_that_stops_working_ends_the_run_after_a_save(start):
    command = start(*FRAGILE, "--patience", 1)
    goes_on()
    Path("always-raise").touch()
    assert command.wait() == 1 and checkpoints() and status()["state"] == "failed"
    assert "the env keeps failing after --patience 1 s" in command.output


@pytest.mark.parametrize("algo", ["a3c", "impala"])
@pytest.mark.parametrize("what", ["reward", "observation"])
def test_nonsense_from_the_env_is_dropped_and_named_and_if_endless_ends_the_run(algo, what):
    a3c.train(
        "support.faulty:Poisoned", env_args={"what": what}, algo=algo, workers=1, steps=2000, run_dir="run"
    )
    saved = Checkpoint.load(checkpoints()[-1])
    assert all(np.isfinite(x).all() for x in (*saved.parameters.values(), saved.statistics, saved.optimizer))
    assert workers()[0]["lost_episodes"] >= 30 and "worker 0: env 0 gave" in Path("run/log.txt").read_text()
    with pytest.raises(a3c.RunFailed, match=what):
        a3c.train("support.faulty:Poisoned", env_args={"what": what, "every": 1}, algo=algo)


def test_a_non_finite_gradient_is_dropped_and_named_and_if_endless_ends_the_run():
    finished = a3c.train("CartPole-v1", algo="support.rules:SometimesNan", steps=10_000, run_dir="run")
    assert (
        finished.metrics["dropped"] > 0
        and "dropped a batch from local worker" in Path("run/log.txt").read_text()
    )
    assert np.isfinite(Checkpoint.load(checkpoints()[-1]).optimizer).all()
    with pytest.raises(a3c.RunFailed, match="not finite"):
        a3c.train("CartPole-v1", algo="support.rules:AlwaysNan")


@pytest.mark.long
def test_lock_free_updates_go_on_through_50_kills(start):
    command, killed = start("train", "--env", "CartPole-v1", "--algo", "a3c", "--workers", 5, *ENDLESS), {0}
    while len(killed) <= 50:
        goes_on()
        for pid in {worker["pid"] for worker in workers()} - killed:
            os.kill(pid, signal.SIGKILL)
            killed.add(pid)
    wait_until(lambda: sum(worker["restarts"] for worker in workers()) == len(killed) - 1)
    goes_on()
    command.process.terminate()
    assert command.wait() == 143 and np.isfinite(Checkpoint.load(checkpoints()[-1]).optimizer).all()


@pytest.mark.parametrize(("count", "envs", "portable"), [(2, 1, ""), (1, 2, ""), (2, 1, "1"), (1, 2, "1")])
@pytest.mark.long
def test_a_licence_for_two_simulators_is_enough_through_every_restart(
    start, monkeypatch, count, envs, portable
):
    monkeypatch.setenv("A3C_PORTABLE", portable)
    start(
        "train",
        "--env",
        "support.faulty:Licensed",
        "--env-arg",
        "seats=2",
        "--algo",
        "impala",
        "--workers",
        count,
        "--envs-per-worker",
        envs,
        *ENDLESS,
    )
    for fault in ("raise", "segfault", "raise"):
        goes_on()
        built = len(lines("built"))
        Path(fault).touch()
        wait_until(lambda built=built: len(lines("built")) > built)
    goes_on()
    assert not Path("no-licence").exists()


@pytest.mark.parametrize("algo", ["a3c", "impala"])
def test_a_worker_50_times_slower_still_contributes(start, algo):
    start(
        *FRAGILE, "--algo", algo, "--workers", 2, "--rollout", 8, "--batch", 8, "--env-arg", "slow_worker=1"
    )
    wait_until(lambda: workers() and (workers()[1]["lag"] or 0) > 3)
    fast, slow = workers()
    assert slow["drops"] == 0 and fast["steps"] > slow["steps"] > 0


def test_max_lag_drops_old_rollouts(start):
    start(
        *FRAGILE, "--workers", 2, "--rollout", 8, "--batch", 8, "--env-arg", "slow_worker=1", "--max-lag", 3
    )
    wait_until(lambda: workers() and workers()[1]["drops"])
    assert metrics()[-1]["dropped"] > 0


def test_credits_bound_the_lag_behind_a_slow_learner(start):
    start(
        "train",
        "--env",
        "CartPole-v1",
        "--algo",
        "support.rules:Slow",
        "--batch",
        1,
        "--workers",
        3,
        *ENDLESS,
    )
    wait_until(lambda: status()["metrics"].get("updates", 0) > 25)
    assert max(line["lag_mean"] or 0 for line in metrics()) <= 3 + 2 and metrics()[-1]["dropped"] == 0
    assert sum(worker["steps"] for worker in workers()) <= (status()["metrics"]["updates"] + 10) * 256


def test_workers_restarts_and_neighbouring_seeds_share_no_randomness_port_or_folder(start):
    for seed in (1, 2):
        start(
            "train",
            "--env",
            "support.faulty:Witness",
            "--workers",
            2,
            "--envs-per-worker",
            2,
            "--seed",
            seed,
            *ENDLESS,
            "--run-dir",
            seed,
        )
    wait_until(lambda: len(lines("witness")) == 8)
    ports = {ast.literal_eval(line)[4] for line in lines("witness")}
    Path("exit").touch()
    wait_until(lambda: len(lines("witness")) == 10)
    *draws, _, folders, roles, indices = zip(*map(ast.literal_eval, lines("witness")), strict=True)
    assert len(ports) == 8 and all(len(set(column)) == 10 for column in (*draws, folders))
    assert set(roles) == {"training"} and set(indices) == {0, 1, 2, 3}


@pytest.mark.long
def test_cores_are_counted_from_the_affinity_mask_and_16_workers_share_one():
    confined = {"preexec_fn": lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])}
    for given, expected in (([], 1), (["--workers", 16], 16)):
        run(
            "train",
            "--env",
            "CartPole-v1",
            "--algo",
            "a3c",
            "--steps",
            5000,
            "--run-dir",
            expected,
            *given,
            **confined,
        )
        assert metrics(str(expected))[-1]["workers"] == expected


def test_training_starts_after_heavy_torch_work():
    import torch

    torch.set_num_threads(2)
    try:
        torch.rand(600, 600, requires_grad=True).matrix_power(3).sum().backward()
        assert a3c.train("CartPole-v1", backend="torch", algo="a3c", steps=1000).outcome == "steps"
    finally:
        torch.set_num_threads(1)


def test_an_env_that_never_lasts_for_a_rollout_still_trains():
    finished = a3c.train("support.faulty:CrashesEarly", workers=1, steps=200, batch=64, sync=True)
    assert finished.metrics["updates"] > 2 and finished.metrics["failed_episodes"] == pytest.approx(
        0.2, abs=0.03
    )
