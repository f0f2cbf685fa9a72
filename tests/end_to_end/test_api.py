import json
import os
import signal
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import a3c
from a3c.storage.checkpoint import Checkpoint
from support import tasks
from support.commands import checkpoints, metrics, run

SCRIPT = """
import a3c, gymnasium as gym

class Mine(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

print("the script runs")
gym.register("Mine-v0", entry_point=Mine)
assert a3c.train("Mine-v0", steps=300, workers=1).outcome == "steps"
finished = a3c.train(env=Mine, steps=300, workers=1, run_dir="run")
assert finished.evaluate(2)["episodes"] == 2
assert a3c.resume("run", env=lambda: Mine(), steps=900).metrics["steps"] >= 900
"""


@pytest.mark.long
def test_an_env_from_a_script_without_a_main_guard_works_and_is_asked_for_later():
    Path("script.py").write_text(SCRIPT)
    assert run("script.py", program=[sys.executable]).stdout.count("the script runs") == 1
    for command in ("eval", "resume"):
        assert "defined in a script; name it with --env" in run(command, "run", expect=2).stderr
    assert "mean return" in run("eval", "run", "--env", "CartPole-v1").stdout


def test_a_callback_stops_the_run_and_nothing_is_left_changed():
    before, seen = ([signal.getsignal(n) for n in signal.valid_signals()], dict(os.environ)), []
    finished = a3c.train(
        "CartPole-v1", steps="1G", report_every=0.05, callback=lambda m: seen.append(m) or m["steps"] > 500
    )
    assert finished.outcome == "stopped" and seen[-1]["steps"] > 500 and checkpoints(finished)
    assert before == ([signal.getsignal(n) for n in signal.valid_signals()], dict(os.environ))


def test_a_callbacks_exception_comes_through_after_a_save():
    with pytest.raises(ZeroDivisionError):
        a3c.train("CartPole-v1", steps="1G", run_dir="run", report_every=0.05, callback=lambda _: 1 / 0)
    assert checkpoints()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"env": "CartPole-v1", "gama": 1}, "gamma"),
        ({"env": gym.make("CartPole-v1")}, "not an instance"),
        ({"env": "CartPole-v1", "model": lambda s: s}, "returned a dict, not an nn.Module"),
    ],
)
def test_errors_are_exceptions(arguments, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        a3c.train(**arguments)


def test_serial_lets_an_envs_exception_through():
    with pytest.raises(RuntimeError, match="diverged"):
        a3c.train("support.faulty:Poisoned", env_args={"what": "raise"}, serial=True)


def test_the_best_checkpoint_holds_the_very_weights_that_were_scored_even_after_a_resume():
    settings = {
        "algo": "a3c",
        "eval_every": 4000,
        "eval_episodes": 3,
        "eval_env_args": {"max_episode_steps": 300},
    }
    a3c.train("CartPole-v1", steps=12_000, seed=5, run_dir="run", **settings)
    best = Checkpoint.load(Path("run/checkpoints/best.safetensors")).counters
    assert best.eval_return >= max(line["eval_return"] for line in metrics() if "eval_return" in line) - 1e-3
    results = json.loads(run("eval", "run", "--episodes", 3, "--seed", 5, "--json").stdout)
    assert (results["which"], results["steps"], results["return_mean"]) == (
        "best",
        best.steps,
        best.eval_return,
    )
    unbeatable = Checkpoint.load(path := Path("run/checkpoints/best.safetensors"))
    unbeatable.counters.eval_return = 301
    unbeatable.save(path)
    a3c.resume("run", steps=17_000)
    assert metrics()[-1]["eval_steps"] >= 17_000 and Checkpoint.load(path).counters == unbeatable.counters
    a3c.resume("run", steps=22_000, eval_env_args={"max_episode_steps": 2})
    assert metrics()[-1]["eval_return"] == Checkpoint.load(path).counters.eval_return == 2
    assert Checkpoint.load(path.with_stem("best-1")).counters == unbeatable.counters


def test_a_run_can_start_from_another_runs_weights():
    first = a3c.train("CartPole-v1", algo="impala", preset="none", steps=2000)
    second = a3c.train("CartPole-v1", init_from=first, steps=300, lr=0)
    assert second.metrics["steps"] < 2000
    assert (a3c.load(first).policy.network.parameters == a3c.load(second).policy.network.parameters).all()
    with pytest.raises(a3c.UsageError, match="another network"):
        a3c.train("CartPole-v1", init_from=first, hidden=8)


def test_saved_weights_bring_their_network_where_the_preset_has_another():
    settings = {"steps": 40, "envs_per_worker": 1, "algo": "impala", "batch": 16, "serial": True}
    first = a3c.train("ALE/Pong-v5", network="cnn-small", **settings)
    second = a3c.train("ALE/Pong-v5", init_from=first, lr=0, **settings)
    assert (a3c.load(first).policy.network.parameters == a3c.load(second).policy.network.parameters).all()


def test_a_lone_checkpoint_runs_no_code_unless_the_caller_names_it():
    finished = a3c.train(tasks.Task, model="support.models:plain", steps=100, workers=1)
    [lone] = checkpoints(finished)
    with pytest.raises(a3c.UsageError, match=r"--model support\.models:plain"):
        a3c.load(lone)
    assert "--env support.tasks:Task --model support.models:plain" in run("eval", lone, expect=2).stderr
    assert a3c.load(lone, model="support.models:plain").act([1.0]) == a3c.load(finished).act([1.0])


def test_the_agent_takes_a_mask_and_refuses_a_wrong_observation():
    agent = a3c.load(a3c.train(tasks.Masked, steps=100, serial=True))
    assert {agent.act([0.0], mask=[0, 1, 1, 0], greedy=False) for _ in range(60)} == {1, 2}
    with pytest.raises(a3c.UsageError, match="shape"):
        agent.act([0.0, 1.0])


def test_the_entropy_guard_warns_while_the_return_is_poor_or_stops():
    settings = {"collapse_below": 10, "steps": 4000, "workers": 1}
    for target, warns in ((400, True), (None, False)):
        finished = a3c.train(
            "CartPole-v1",
            target_return=target,
            **settings | {"collapse_updates": 20, "steps": 12_000, "preset": "none"},
        )
        assert ("entropy collapse" in (finished.directory / "log.txt").read_text()) == warns
    with pytest.raises(a3c.RunFailed, match="entropy collapse"):
        a3c.train("CartPole-v1", on_collapse="stop", run_dir="run", **settings)
    assert checkpoints()
