"""A policy learns to keep away from what makes its env fail, and no result hides the failures."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.workers.vitals import Vitals
from support.commands import address, metrics, run, status, steps, wait_until
from support.unreliable import Cue, Dial

RISKY = "support.unreliable:Risky"
CUES = np.float32([[-1], [1]])
long = pytest.mark.long
ON_POLICY = {"steps": 40_000, "workers": 2, "envs_per_worker": 4, "rollout": 16}
REPLAY = {"steps": 2500, "workers": 2, "hidden": 32}
SETTINGS = {
    **dict.fromkeys(("ppo", "impala", "a2c", "trpo", "acktr"), ON_POLICY),
    "a3c": ON_POLICY | {"steps": 80_000},
    "dqn": REPLAY,
    **{algo: REPLAY | {"critic_hidden": 32} for algo in ("sac", "td3", "ddpg")},
}
CONTINUOUS = ("sac", "td3", "ddpg")


def quick_then_long(*algos):
    return pytest.mark.parametrize("algo", [algos[0], *(pytest.param(a, marks=long) for a in algos[1:])])


def risk_taken(finished):
    agent = a3c.load(finished, seed=0)
    return np.mean([np.ravel(agent.act(cue, greedy=False))[0] > 0 for cue in CUES for _ in range(500)])


@quick_then_long("ppo", "impala", "a3c", "dqn", "sac")
@pytest.mark.parametrize("base", [-1, pytest.param(1, marks=long)])
def test_a_risky_action_is_avoided_whatever_the_rewards_sign(algo, base):
    env = f"{RISKY}Dial" if algo in CONTINUOUS else RISKY
    # A3C and IMPALA take one gradient step a batch. SAC must move its whole spread away from the risk.
    longer = {"a3c": 400_000, "impala": 400_000, "sac": 25_000}
    settings = SETTINGS[algo] | {"steps": longer.get(algo, SETTINGS[algo]["steps"])}
    risk = risk_taken(a3c.train(env, algo=algo, env_args={"base": base}, **settings))
    print(f"risk {risk}")
    assert risk < 0.05


@long
def test_td3_avoids_a_risk_that_has_a_failure_reward():
    settings = SETTINGS["td3"] | {"failure_reward": -1000}
    assert risk_taken(a3c.train(f"{RISKY}Dial", algo="td3", env_args={"base": -1}, **settings)) < 0.05


@long
def test_an_action_that_segfaults_is_avoided_too():
    arguments = {"how": "segfault", "base": -1}
    assert risk_taken(a3c.train(RISKY, algo="dqn", env_args=arguments, warm_up=200, **REPLAY)) < 0.05


@pytest.mark.long
def test_an_action_that_raises_is_avoided_and_no_try_waits_after_a_good_step():
    vitals = Vitals()
    for taken, wait in ((0, 0), (0, 0.05), (0, 0.1), (1, 0), (2, 0)):
        vitals.steps = taken
        vitals.record_failure()
        assert vitals.back_off == wait
    assert risk_taken(a3c.train(RISKY, env_args={"how": "raise", "base": -1}, **ON_POLICY)) < 0.05


def test_a_run_that_ends_before_an_update_says_so_and_shows_no_steps_as_unsent():
    slow = ("--env", "support.unreliable:Unreliable", "--env-arg", "pause=0.01", "--rollout", 1000)
    said = run("train", *slow, "--workers", 1, "--time-limit", 1, "--run-dir", "run").stdout
    assert "has made no update yet" in said and status()["unsent_steps"] == 0


@pytest.mark.long
def test_ignored_failures_teach_the_risk_but_show_everywhere_and_reach_no_target():
    flags = ("--on-failure", "ignore", "--target-return", 10.5, "--steps", 80_000, "--envs-per-worker", 4)
    result = run("train", "--env", RISKY, *flags, "--run-dir", "run")
    last = metrics()[-1]
    assert last["return_mean"] > 10.5 and last["failed_episodes"] > 0.6 and risk_taken("run") > 0.8
    assert "finished its steps" in result.stdout and f"failed {last['failed_episodes']:.0%}" in result.stdout
    assert "too many episodes fail" in result.stderr and "of the recent episodes failed" in result.stderr
    assert f"{last['failed_episodes']:.0%}" in run("status", "run").stdout
    assert "of the episodes failed" in run("eval", "run").stdout
    results = json.loads(run("eval", "run", "--json").stdout)
    assert results["failed_episodes"] > 0.6 and results["returns"] == pytest.approx([12] * 10)


def test_an_evaluation_counts_segfaults_and_goes_on():
    finished = a3c.train("support.unreliable:Unreliable", steps=32, workers=1, eval_env_args={"chance": 0.1})
    results = finished.evaluate(episodes=10)
    assert results["episodes"] == 10 and results["failed_episodes"] > 0


def test_a_released_run_resumes_with_failures_ignored_and_is_told_how_to_change_that():
    def on_failure():
        return tomllib.loads(Path("run/config.toml").read_text())["on_failure"]

    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/a3c", "run")
    assert "--on-failure penalize" in run("resume", "run").stdout and on_failure() == "ignore"
    assert "penalize" not in run("resume", "run", "--on-failure", "penalize").stdout
    assert on_failure() == "penalize"


@quick_then_long(*SETTINGS)
@pytest.mark.parametrize(
    ("what", "named"), [("observation", "observation[0] was 1e+06"), ("reward", "of -1e+09")]
)
def test_one_absurd_reading_is_named_and_spoils_nothing(algo, what, named):
    arguments = {"what": what, "continuous": algo in CONTINUOUS}
    settings = SETTINGS[algo] | {"envs_per_worker": 1} if what == "reward" else SETTINGS[algo]
    if algo in CONTINUOUS:  # the task has no future, and a long horizon makes these short runs imprecise
        settings = settings | {"gamma": 0.5}
    finished = a3c.train(
        "support.unreliable:Glitch", algo=algo, env_args=arguments, run_dir="run", **settings
    )
    assert named in Path("run/log.txt").read_text()
    agent, env = a3c.load(finished), Dial() if algo in CONTINUOUS else Cue()
    for env.cue, cue in enumerate(CUES):
        assert env.reward(agent.act(cue)) > 0.9


@pytest.mark.parametrize(
    ("argument", "said"),
    [("seen=1e6", "observation[0] is far from the other hosts'"), ("paid=5", "only one host's episodes")],
)
def test_one_bad_host_neither_spoils_the_statistics_nor_reaches_the_target(start, argument, said):
    env = ("--env", "support.unreliable:InOtherUnits", "--workers", 1)
    flags = ("--lr", 0, "--target-return", 9, "--batch", 64, "--report-every", 0.1, "--listen", "127.0.0.1:0")
    learner = start("train", *env, *flags, "--run-dir", "run")
    wait_until(lambda: address() and status()["metrics"].get("updates"))
    start("worker", "--connect", "run", *env, "--env-arg", argument)
    learner.says(said)
    before = steps()
    wait_until(lambda: steps() > before + 500)
    learner.process.terminate()
    assert learner.wait() == 143
    assert a3c.load("run").policy.normalizer.statistics[2, 0] == pytest.approx(1, abs=0.1)
