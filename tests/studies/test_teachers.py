"""Runs that begin from a teacher."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import a3c
from a3c.launch.cli import main
from a3c.learner.teaching import replay
from a3c.learning.optim import Optimizer
from a3c.storage.checkpoint import Checkpoint
from support import studies, tasks
from support.commands import checkpoints, metrics, run, status, steps, wait_until

SMALL = {"preset": "none", "hidden": 16, "seed": 0, "serial": True, "teacher_steps": 200}
REPLAY = {"minibatch": 32, "warm_up": 50, "replay_size": 5000}
CRITICS = REPLAY | {"critic_hidden": 16}


@pytest.mark.parametrize(
    ("algo", "env", "teacher", "settings"),
    [
        ("ppo", tasks.Mixed, studies.mixed, {}),
        ("impala", tasks.MaskedPair, studies.masked_pair, {}),
        ("a3c", tasks.Reach, studies.reach, {}),
        ("sac", tasks.Reach, studies.reach, CRITICS),
        ("dqn", tasks.MaskedPair, studies.masked_pair, REPLAY),
        pytest.param("td3", tasks.Reach, studies.reach, CRITICS, marks=pytest.mark.long),
        pytest.param("trpo", tasks.Reach, studies.reach, {}, marks=pytest.mark.long),
        pytest.param("ppo", tasks.Recall, studies.Remembering, {"recurrent": "gru"}, marks=pytest.mark.long),
    ],
)
def test_the_policy_plays_as_well_as_its_teacher_long_before_it_could_alone(algo, env, teacher, settings):
    finished = a3c.train(env, algo=algo, teacher=teacher, steps=600, lr=1e-5, **SMALL | settings)
    assert finished.evaluate(20)["return_mean"] > 0.9
    last = finished.metrics
    assert last["teacher_return"] == pytest.approx(1) and 200 <= last["demonstration_steps"] < 400
    assert 600 <= last["steps"] < 800 and last["updates"] > 1
    if "replay_steps" in last:
        assert last["replay_steps"] + last["demonstration_steps"] == last["steps"]


def test_the_teachers_returns_are_not_the_policys():
    settings = SMALL | {"teacher_steps": 1000, "steps": 500, "target_return": 0.5, "run_dir": "run"}
    finished = a3c.train(tasks.Task, teacher=studies.cue, **settings)
    assert finished.outcome == "steps" and finished.metrics["return_mean"] is None
    assert finished.metrics["teacher_return"] == finished.evaluate(20)["return_mean"] == 1


@pytest.mark.long
@pytest.mark.parametrize(("algo", "budget"), [("ppo", "150k"), ("sac", "6k")])
def test_it_goes_on_to_beat_a_poor_teacher(algo, budget):
    def timid(observation):
        return np.full(2, 102 + observation[0] / 2)

    finished = a3c.train(tasks.Reach, algo=algo, teacher=timid, steps=budget, gamma=0.5, workers=2, seed=0)
    assert finished.metrics["teacher_return"] == pytest.approx(0.75)
    assert finished.evaluate(20)["return_mean"] > 0.85


@pytest.mark.parametrize(
    ("env", "teacher", "cause"),
    [
        ("Reach", "too_far", "illegal action [99.0, 101.0]: it is outside the action space"),
        ("Reach", "too_short", "illegal action [101.0]: the action space has"),
        ("Reach", "not_a_number", "illegal action [nan, 101.0]"),
        ("MaskedPair", "ruled_out", "the env's action mask rules it out"),
        ("Task", "fraction", "illegal action 0.5"),
        ("Task", "raising", "raised IndexError"),
        ("Task", "raising", "support/studies.py"),
        ("Task", "missing", "missing"),
    ],
)
def test_a_bad_teacher_is_refused_at_the_start(env, teacher, cause, capsys):
    words = f"train --env support.tasks:{env} --teacher support.studies:{teacher} --serial --run-dir run"
    assert main(words.split()) == 2
    said = capsys.readouterr().err
    assert cause in said and teacher in said and not Path("run").exists()


@pytest.mark.long
def test_a_later_illegal_action_ends_the_run_and_is_not_blamed_on_the_env():
    words = "train --env support.tasks:Task --teacher support.studies:wrong_later --workers 1"
    assert "wrong_later gave the illegal action 7" in run(*words.split(), expect=2).stderr


@pytest.mark.parametrize(("algo", "settings"), [("ppo", {}), ("sac", CRITICS)])
def test_a_resume_keeps_the_demonstrations_and_does_not_begin_again(algo, settings):
    teacher = "support.studies:reach"
    first = a3c.train("support.tasks:Reach", algo=algo, teacher=teacher, steps=600, **SMALL | settings)
    second = a3c.resume(first, steps=900)
    assert second.metrics["demonstration_steps"] == first.metrics["demonstration_steps"]
    assert (first.directory / "log.txt").read_text().count("has imitated") == 1
    (first.directory / "demonstrations.bin").unlink()
    third = a3c.resume(first, steps=1200)
    assert "the teacher's steps are missing" in (first.directory / "log.txt").read_text()
    assert third.metrics["updates"] > second.metrics["updates"]


@pytest.mark.long
def test_a_run_that_is_killed_while_the_teacher_plays_goes_on_with_its_steps(start):
    words = (
        "--env support.studies:Paid --env-arg wait=0.002 --teacher support.studies:cue --teacher-steps 3000"
    )
    words += " --workers 2 --steps 5000 --checkpoint-every 0.1 --report-every 0.1 --run-dir run"
    first = start("train", *words.split())
    wait_until(lambda: steps() > 300 and checkpoints())
    first.kill()
    held = status()["metrics"]["demonstration_steps"]
    run("resume", "run")
    assert held < 3000 <= metrics()[-1]["demonstration_steps"]
    assert a3c.load("run").act(np.array([1, 0], np.float32)) == 1


@pytest.mark.long
@pytest.mark.parametrize(("algo", "settings"), [("ppo", {}), ("sac", CRITICS)])
def test_under_sync_one_seed_gives_the_same_weights(algo, settings):
    def weights(name):
        own = SMALL | settings | {"serial": False, "sync": True, "workers": 2, "steps": 2000}
        a3c.train(tasks.Reach, algo=algo, teacher=studies.reach, run_dir=name, **own)
        return Checkpoint.load(checkpoints(name)[-1]).parameters

    assert_equal(weights("one"), weights("other"))


def test_a_replay_learns_slowly_until_its_policy_is_free(monkeypatch):
    rates, plain = {}, Optimizer.delta

    def delta(optimizer, gradient, lr, max_norm):
        rates.setdefault(optimizer, []).append(lr)
        return plain(optimizer, gradient, lr, max_norm)

    monkeypatch.setattr(Optimizer, "delta", delta)
    monkeypatch.setattr(replay, "DOUBLINGS", 0.1)  # free after 200 steps, at the most
    monkeypatch.setattr(replay, "WARM_UP_UPDATES", 10)
    monkeypatch.setattr(replay, "RAMP_UPDATES", 2)
    settings = SMALL | CRITICS | {"steps": 600, "lr": 0.001, "anneal": False}
    a3c.train(tasks.Reach, algo="td3", teacher=studies.reach, **settings)
    _imitation, critics, policy = ([lr for lr, _ in itertools.groupby(own)] for own in rates.values())
    assert critics == pytest.approx([0.0003, 0.001])
    assert policy == pytest.approx([0.001, 0.0003, 0.001])  # it only imitates while the critics warm up


def test_a_replay_learns_from_rewards_that_only_the_teacher_has_seen():
    """The policy's own steps pay nothing, so any value in its critics comes from the demonstrations."""
    stages = [{"until-steps": 200}, {"env-args": {"pay": 0}}]
    settings = SMALL | REPLAY | {"normalize_rewards": False, "steps": 400}
    finished = a3c.train(studies.Paid, algo="dqn", teacher=studies.cue, stages=stages, **settings)
    assert finished.metrics["return_mean"] == 0
    policy = a3c.load(finished).policy
    outputs = policy.forward({"observation": np.array([[1, 0]], np.float32)}).outputs.reshape(3, -1)
    value, wrong, right = outputs.mean(axis=1)
    assert value + (right - wrong) / 2 > 0.2
