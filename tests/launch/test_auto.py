"""`--algo auto`: what it chooses, and that a run then behaves as if the user had typed the choice."""

import shlex
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.auto.choice import choose
from a3c.auto.facts import EnvFacts
from a3c.config.layers import resolve
from a3c.data.gym_spaces import read_spaces
from a3c.launch.cli import main
from a3c.workers.envs.inspection import InspectionReport
from support.commands import address, run
from support.tasks import AWKWARD, box

TASK, REACH = "support.tasks:Task", "support.tasks:Reach"
IMAGE = box(3, 32, 32, low=0, high=255, dtype=np.uint8)
CHEAP, SLOW = 2e-5, 0.02


def stored(run_dir="run"):
    return tomllib.loads(Path(run_dir, "config.toml").read_text())


def choice_for(observations, actions, step_seconds, *, is_sparse=False, **settings):
    config = resolve({"env": "Unknown-v0", "algo": "auto", "workers": 2}, settings)
    found = read_spaces(observations, actions, rules=config.input_rules)
    return choose(EnvFacts(found, step_seconds, is_sparse=is_sparse), config)


@pytest.mark.parametrize(
    ("observations", "actions", "step_seconds", "settings", "algo"),
    [
        (box(3), box(2), CHEAP, {"steps": "100k"}, "sac"),
        (box(3), spaces.MultiDiscrete([2, 3]), CHEAP, {"steps": "100k"}, "dqn"),
        (box(3), box(2), CHEAP, {"steps": "5M"}, "ppo"),
        (box(3), box(2), SLOW, {"steps": "5M"}, "sac"),
        (box(3), box(2), SLOW, {"steps": "5M", "workers": 500}, "ppo"),
        (box(3), box(2), CHEAP, {"time_limit": "1m"}, "ppo"),
        (box(3), box(2), CHEAP, {"time_limit": "1m", "steps": "100k"}, "ppo"),
        (box(3), box(2), SLOW, {"time_limit": "1m"}, "sac"),
        (box(3), box(2), SLOW, {"recurrent": "gru"}, "ppo"),
        (box(3), box(2, high=np.inf), SLOW, {}, "ppo"),
        (box(3), spaces.Tuple([box(1), spaces.Discrete(2)]), SLOW, {}, "ppo"),
        (box(3), box(2), CHEAP, {"hindsight": True}, "sac"),
        (box(3), box(2), None, {"steps": "5M"}, "sac"),
        (spaces.Discrete(500), spaces.Discrete(6), CHEAP, {"steps": "100k"}, "dqn"),
        (box(3), spaces.MultiBinary(300), CHEAP, {"steps": "1k"}, "ppo"),
        (box(5000), box(2), CHEAP, {"steps": "1k"}, "ppo"),
        (IMAGE, spaces.Discrete(2), CHEAP, {"steps": "10k"}, "ppo"),
        (IMAGE, spaces.Discrete(2), 1.0, {}, "dqn"),
    ],
)
def test_the_algorithm_follows_the_spaces_the_cost_and_the_budget(
    observations, actions, step_seconds, settings, algo
):
    assert choice_for(observations, actions, step_seconds, **settings).algo == algo


@pytest.mark.parametrize(
    ("budget", "warm_up"),
    [({"steps": "1M"}, 5000), ({"steps": "20k"}, 1000), ({"steps": 400}, 100), ({"time_limit": 200}, 100)],
)
def test_a_warm_up_leaves_most_of_either_budget(budget, warm_up):
    assert choice_for(box(3), box(2), 1.0, is_sparse=True, **budget).settings["warm_up"] == warm_up


@pytest.mark.parametrize(
    ("steps", "resets", "copies", "seconds"),
    [([9, 1, 3], [5000], 1, 7), ([9, 1, 3], [5000, 6], 1, 4), ([9], [0], 3, 3), ([], [1], 1, None)],
)
def test_a_steps_cost_has_its_share_of_resets_and_of_a_vector_call(steps, resets, copies, seconds):
    found = read_spaces(box(3), box(2), rules=2)
    report = InspectionReport(found, step_seconds=steps, reset_seconds=resets, copies=copies)
    assert report.facts().step_seconds == seconds


@pytest.mark.long
def test_the_choice_is_said_stored_and_kept_by_a_resume():
    words = ("train", "--env", REACH, "--algo", "auto", "--run-dir", "run", "--resume")
    assert "Chose --algo sac" in run(*words, "--steps", 300).stdout
    first = stored()
    assert first["algo"] == "sac" and "Chose --algo sac" in Path("run/log.txt").read_text()
    assert "Chose" not in run(*words, "--steps", "1G", "--time-limit", 1).stdout
    assert stored() == first | {"steps": 10**9, "time_limit": 1}


def test_the_flags_that_it_prints_repeat_the_choice():
    common = ("train", "--env", "FrozenLake-v1", "--steps", 200, "--seed", 1, "--serial")
    said = run(*common, "--algo", "auto", "--run-dir", "run").stdout
    run(*common, *shlex.split(said.partition("Chose ")[2].partition(", as ")[0]), "--run-dir", "again")
    assert stored() == stored("again") and stored()["value_loss"] == "squared"


def test_flags_win_and_one_that_the_choice_does_not_use_is_warned_of(capsys):
    a3c.train("FrozenLake-v1", algo="auto", steps=100, n_step=3, lr=0.01, epochs=2, run_dir="run")
    said = capsys.readouterr()
    assert (stored()["algo"], stored()["n_step"], stored()["lr"]) == ("dqn", 3, 0.01)
    assert "--n-step" not in said.out and "--algo dqn does not use --epochs" in said.err


def test_a_bad_value_is_refused_before_any_env_is_built():
    with pytest.raises(a3c.UsageError, match="tau"):
        a3c.train("support.faulty:Fragile", algo="auto", tau=5)
    assert not Path("built").exists()


def test_an_id_brings_no_tuned_settings_but_atari_is_still_prepared():
    assert resolve({"env": "CartPole-v1", "algo": "auto"}).preset == "none"
    assert resolve({"env": "CartPole-v1", "algo": "auto", "preset": "cartpole"}).preset == "cartpole"
    assert resolve({"env": "ALE/Pong-v5", "algo": "auto"}).atari


def test_measuring_builds_no_more_envs_than_another_run_and_takes_few_steps():
    a3c.train("support.faulty:Fragile", algo="auto", steps=100, workers=1)
    assert len(Path("built").read_text().split()) == 2
    finished = a3c.train("support.unreliable:Unreliable", algo="auto", steps=400, workers=1)
    assert Path("finished").stat().st_size <= finished.metrics["steps"] + 100  # a few rollouts are under way


def test_a_slow_env_gets_a_replay_whatever_the_budget():
    slow = {"env_args": {"pause": 0.01}, "steps": "1G", "workers": 1, "run_dir": "run"}
    a3c.train("support.unreliable:Unreliable", algo="auto", callback=lambda _: True, **slow)
    assert stored()["algo"] == "dqn"


@pytest.mark.parametrize(("fault", "cause"), [("segfault", "Segmentation"), ("raise", "the solver diverged")])
def test_an_env_that_fails_while_it_is_measured_is_reported_and_still_trains(fault, cause, capsys):
    Path(fault).touch()
    finished = a3c.train("support.unreliable:Unreliable", algo="auto", env_args={"watches": True}, steps=100)
    said = capsys.readouterr()
    assert finished.outcome == "steps" and cause in said.err and "is taken to be slow" in said.out


def test_a_warning_about_the_input_comes_before_the_env_fails_on_it():
    said = run("train", "--env", TASK, "--algo", "auto", "--env-arg", "sizes=[1,2", expect=2).stderr
    assert "neither a Python literal nor JSON" in said


@pytest.mark.long
@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        *(("Awkward", {"kind": kind}) for kind in AWKWARD),
        *((name, {}) for name in ("Mixed", "MaskedPair", "ImageAndVector", "Everything", "vector_masked")),
    ],
    ids=str,
)
def test_it_takes_every_env_that_ppo_takes(env, arguments):
    finished = a3c.train(f"support.tasks:{env}", env_args=arguments, algo="auto", steps=700)
    assert finished.metrics["updates"] and finished.metrics["failed_episodes"] == 0


@pytest.mark.parametrize("flaw", [None, "other rewards", "compute_terminated raises", "turned off"])
def test_hindsight_is_chosen_only_where_it_would_work(flaw, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    from goals import BitFlip

    def make():
        env = gym.wrappers.TransformReward(BitFlip(), lambda reward: reward + (flaw == "other rewards"))
        if flaw == "compute_terminated raises":
            env.compute_terminated = lambda *_: 1 / 0
        return env

    hindsight = False if flaw == "turned off" else None
    a3c.train(make, algo="auto", steps=100, hindsight=hindsight, serial=True, run_dir="run")
    assert stored()["hindsight"] is (flaw is None)


@pytest.mark.parametrize(("env", "hold"), [("MountainCarContinuous-v0", 50), ("Pendulum-v1", 1)])
def test_random_actions_are_held_only_where_no_reward_has_been_found(env, hold):
    a3c.train(env, algo="auto", steps="20k", callback=lambda _: True, run_dir="run")
    assert (stored()["warm_up_hold"], stored()["warm_up"]) == (hold, 1000 if hold > 1 else 500)


@pytest.mark.parametrize(("first", "then"), [("impala", "ppo"), ("ddpg", "ddpg")])
def test_saved_weights_decide_the_algorithm(first, then):
    a3c.train(REACH, algo=first, steps=100, hidden=8, run_dir="first")
    a3c.train(REACH, algo="auto", steps=100, init_from="first", run_dir="run")
    assert (stored()["algo"], stored()["hidden"]) == (then, [8])


def test_saved_weights_get_the_envs_settings_and_another_envs_are_refused_as_such():
    a3c.train("FrozenLake-v1", algo="auto", steps=100, run_dir="first")
    a3c.train("FrozenLake-v1", algo="auto", steps=100, init_from="first", run_dir="run")
    assert stored() == stored("first") | {name: stored()[name] for name in ("seed", "init_from")}
    with pytest.raises(a3c.UsageError, match="the checkpoint does not fit"):
        a3c.train(REACH, algo="auto", steps=100, init_from="first")


@pytest.mark.parametrize("flag", ["time-limit", "hindsight"])
def test_the_reason_names_the_flag_that_decided(flag):
    settings = {"time_limit": 1} if flag == "time-limit" else {"hindsight": True}
    assert f"--{flag}" in choice_for(box(3), box(2), CHEAP, steps="5k", **settings).reason


def test_it_runs_the_budget_that_it_chose_for():
    a3c.train("Pendulum-v1", algo="auto", preset="pendulum", callback=lambda _: True, run_dir="run")
    assert (stored()["algo"], stored()["steps"]) == ("sac", 400_000)


def test_a_learner_without_workers_measures_an_env_or_says_what_to_do(start):
    words = ("learner", "--algo", "auto", "--listen", "127.0.0.1:0", "--steps", 600, "--run-dir", "run")
    assert "`a3c check` on a worker" in run(*words, "--env", "elsewhere:Env", expect=2).stderr
    learner = start(*words, "--env", REACH)
    address()
    worker = start("worker", "--connect", "run", "--env", REACH, "--workers", 1)
    assert learner.wait() == worker.wait() == 0 and stored()["algo"] == "sac"


def test_a_cluster_job_makes_the_choice_with_every_flag(capsys):
    assert main(["launch", "slurm", "--dry-run", "--env", TASK, "--algo", "auto", "--tau", "0.5"]) == 0
    script = capsys.readouterr().out
    assert "--algo auto" in script and "--tau 0.5" in script


def test_check_says_what_it_would_choose_and_suggests_it(capsys):
    assert main(["check", "--env", "MountainCarContinuous-v0"]) == 0
    said = capsys.readouterr().out
    assert "for 100,000 steps, auto takes --algo sac --warm-up-hold 50 --warm-up 5000," in said
    assert "--algo auto" in said.partition("suggested:")[2]
