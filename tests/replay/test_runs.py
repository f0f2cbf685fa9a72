"""Whole runs of the replay algorithms."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.launch.cli import main
from a3c.launch.runs.figures import replay_summary
from a3c.launch.runs.status import bottleneck
from a3c.learner.replay.file import ReplayFile
from a3c.learner.replay.store import ReplayStore
from a3c.storage.checkpoint import Checkpoint
from support import tasks
from support.commands import checkpoints, metrics, run, status, wait_until

SMALL = {"hidden": 16, "minibatch": 32, "warm_up": 100, "replay_size": 5000, "lr": 3e-3, "gamma": 0.5}
SMALL_FLAGS = [word for name, value in SMALL.items() for word in (f"--{name}", value)]
REACH = ("--env", "support.tasks:Reach")


def train(env, algo, **settings):
    critic = {} if algo == "dqn" else {"critic_hidden": 32}
    return a3c.train(env, algo=algo, **SMALL | critic | {"serial": True, "seed": 0} | settings)


@pytest.mark.parametrize(
    ("algo", "env"),
    [("sac", tasks.Reach), ("td3", tasks.Reach), ("ddpg", tasks.Reach), ("dqn", tasks.MaskedPair)],
)
def test_it_learns_and_its_policy_holds_no_critic(algo, env, capsys):
    finished = train(env, algo, steps=1500, replay_ratio=0.5)
    assert finished.evaluate(20)["return_mean"] > 0.85 and capsys.readouterr().err == ""
    assert [name for name in a3c.load(finished).policy.get_parameters() if "value" in name] == []
    last = finished.metrics
    assert last["replay_steps"] == last["steps"]
    assert last["gradient_steps"] == pytest.approx((last["steps"] - 100) / 2, abs=4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("sac", tasks.ImageAndLevers, {}),
        ("dqn", tasks.ImageAndVector, {}),
        ("td3", tasks.Reach, {"model": "support.models:plain"}),
    ],
)
def test_images_and_a_users_model_learn(algo, env, settings):
    finished = train(env, algo, steps=1500, replay_ratio=0.5, lr=1e-3, **settings)
    assert finished.evaluate(20)["return_mean"] > 0.8


@pytest.mark.long
@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_the_defaults_swing_up_a_pendulum(algo):
    assert a3c.train("Pendulum-v1", algo=algo, workers=2).evaluate(20)["return_mean"] > -300


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env CartPole-v1 --algo sac", "use --algo dqn"),
        ("--env Pendulum-v1 --algo dqn", "use --algo sac"),
        ("--env support.tasks:Mixed --algo td3", "use --algo ppo"),
        ("--env support.tasks:Awkward --env-arg kind=unbounded --algo ddpg", "needs bounds"),
        ("--env Pendulum-v1 --algo sac --recurrent gru", "use --algo ppo"),
        ("--env Pendulum-v1 --algo sac --replay-size 100000G", ",000.00 GB"),
        ("--env Pendulum-v1 --algo sac --replay-size 5", "at least 36"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(flags, message, capsys):
    assert main(["train", *flags.split(), "--workers", "1", "--run-dir", "run"]) == 2
    assert message in capsys.readouterr().err and not Path("run").exists()


def test_a_run_ends_without_a_burst_of_updates():
    last = train(tasks.Reach, "sac", steps=200, max_replay_ratio=256).metrics
    assert 72 <= last["gradient_steps"] < 200


def test_a_run_that_ends_in_its_warm_up_says_so_and_another_kind_cannot_start_from_it():
    first = train(tasks.Reach, "td3", steps=48, run_dir="run")
    assert "The policy is untrained" in Path("run/log.txt").read_text()
    with pytest.raises(a3c.UsageError, match="--algo sac cannot start from a policy of --algo td3"):
        train(tasks.Reach, "sac", init_from=first)


def test_several_learners_are_refused():
    said = run("launch", "slurm", *REACH, "--algo", "sac", "--learners", 2, "--dry-run", expect=2).stderr
    assert "--algo sac does not support several learners; only --algo impala does" in said


def test_evaluations_keep_the_best_policy_and_the_run_can_be_plotted():
    finished = train(tasks.Reach, "sac", steps=1200, serial=False, workers=1, eval_every=400, run_dir="run")
    found = finished.evaluate()
    assert found["which"] == "best" and found["return_mean"] > 0.8
    assert main(["plot", "run", "-o", "run.png"]) == 0 and Path("run.png").stat().st_size


def test_synchronous_runs_with_one_seed_are_bit_identical():
    runs = [
        train(tasks.Reach, "sac", steps=400, serial=False, sync=True, workers=3, seed=s) for s in (1, 1, 2)
    ]
    first, again, other = (a3c.load(finished).policy.network.parameters.tobytes() for finished in runs)
    assert first == again != other


def test_a_missing_replay_gets_a_warning_and_a_warm_up_with_the_weights_kept(capsys):
    train(tasks.Reach, "sac", steps=400, run_dir="run")
    before = Checkpoint.load(checkpoints()[-1])
    Path("run/replay.bin").unlink()
    last = a3c.resume("run", steps=before.counters.steps + 80).metrics
    assert "replay starts empty" in capsys.readouterr().err and last["replay_steps"] == 80
    after = Checkpoint.load(checkpoints()[-1])
    np.testing.assert_equal([after.parameters, after.statistics], [before.parameters, before.statistics])


def test_a_new_run_takes_no_old_steps_and_a_changed_env_gets_a_warning(capsys):
    train(tasks.Scaled, "dqn", steps=80, run_dir="old")
    Path("run").mkdir()
    Path("old/replay.bin").rename("run/replay.bin")
    assert train(tasks.Scaled, "dqn", steps=40, run_dir="run").metrics["replay_steps"] == 40
    a3c.resume("run", steps=48)
    assert capsys.readouterr().err == ""
    a3c.resume("run", env_args={"pay": 2})
    assert "env_args has changed" in capsys.readouterr().err
    a3c.resume("run", failure_reward=-200)
    said = capsys.readouterr().err
    assert "failure_reward has changed" in said and said.count("has changed") == 1


def test_a_run_that_starts_from_another_takes_its_critics_and_acts_at_once():
    first = train(tasks.Reach, "td3", steps=1500, replay_ratio=0.5)
    train(tasks.Reach, "td3", steps=48, init_from=first, run_dir="run")
    second = a3c.resume("run", steps=96)  # still within its warm-up
    assert second.metrics["return_mean"] > 0.75
    saved = [Checkpoint.load(checkpoints(finished)[-1]).rule["critics"] for finished in (first, second)]
    np.testing.assert_equal(*saved)


@pytest.mark.long
def test_the_replay_outlives_the_learner_and_the_whole_run(start):
    flags = (
        *REACH,
        "--algo",
        "sac",
        *SMALL_FLAGS,
        "--replay_size",
        "1M",
        "--replay-ratio",
        0.5,
        "--steps",
        "1G",
    )
    timing = ("--checkpoint-every", 1, "--report-every", 0.1)
    learner = start("learner", *flags, *timing, "--listen", "127.0.0.1:0", "--run-dir", "run")
    start("worker", "--connect", "./run", *REACH, "--workers", 2)
    wait_until(lambda: (status()["metrics"].get("return_mean") or 0) > 0.7 and checkpoints())
    assert "updates a step" in run("status", "run").stdout
    held = status()["metrics"]["replay_steps"]
    os.kill(status()["learner_pid"], signal.SIGKILL)
    learner.says("joined", times=2)
    wait_until(lambda: status()["metrics"]["replay_steps"] > held + 500)
    learner.kill()
    learner.leaves_nothing()

    saved, reported = Checkpoint.load(checkpoints()[-1]), status()["metrics"]["replay_steps"]
    held = ReplayStore(ReplayFile(Path("run/replay.bin"), saved.spaces, 10**6)).held
    assert held >= max(reported, saved.counters.steps)
    assert "warning" not in run("resume", "run", "--steps", saved.counters.steps + 400).stderr
    last = metrics()[-1]
    new_steps = last["steps"] - saved.counters.steps
    assert last["replay_steps"] == held + new_steps and last["return_mean"] > 0.6
    assert last["gradient_steps"] - saved.rule["counters"][0] == new_steps / 2


@pytest.mark.parametrize(
    ("busy", "waiting", "state"),
    [(0.7, 0.8, "actors wait"), (0.7, 0.1, "the learner waits"), (0.9, 0.1, "neither side waits")],
)
def test_the_side_that_waits_is_never_the_bottleneck(busy, waiting, state):
    figures = {"gradient_steps": 1, "replay_steps": 1, "replay_ratio": 1, "learner_busy": busy}
    shown = {"metrics": figures, "time_shares": {"waiting": waiting, "simulator": 1 - waiting}}
    assert replay_summary(shown).endswith(state)
    assert bottleneck(shown).startswith("the learner") == (state == "actors wait")
