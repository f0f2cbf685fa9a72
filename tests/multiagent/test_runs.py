"""Whole runs with several agents."""

import json
import os
import signal
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import onnxruntime
import pytest

import a3c
from a3c.launch.cli import main
from a3c.storage.archive import find_checkpoint
from support.agents import Signal
from support.commands import address, checkpoints, goes_on, metrics, status, steps, wait_until, workers

SIGNAL = "support.agents:Signal"
QUICK = {"serial": True, "seed": 0, "hidden": 16, "run_dir": "run", "envs_per_worker": 8, "quiet": True}


def evaluated(capsys, *words):
    capsys.readouterr()
    assert main(["eval", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return a3c.train(SIGNAL, steps=8000, lr=5e-3, **QUICK | {"run_dir": tmp_path_factory.mktemp("run")})


def test_each_policy_learns_and_has_its_own_metrics(trained):
    line = trained.metrics
    assert line["policy/caller/return_mean"] > 0.85 and line["policy/dial/return_mean"] > 0.4
    assert line["policy/caller/steps"] == 2 * line["policy/dial/steps"] == 2 * line["steps"]
    assert line["policy/caller/entropy"] != line["policy/dial/entropy"] and line["info/dial/t"] == 4


def test_eval_scores_each_agent_or_the_one_named(trained, capsys):
    results = evaluated(capsys, trained.directory)
    means = {name: own["return_mean"] for name, own in results["agents"].items()}
    assert means["caller_0"] == means["caller_1"] == 1 and 0.7 < means["dial"] < 1
    assert results["return_mean"] == pytest.approx(np.mean(list(means.values())))
    assert evaluated(capsys, trained.directory, "--agent", "dial")["return_mean"] == pytest.approx(
        means["dial"]
    )
    assert main(["eval", str(trained.directory), "--agent", "caller", "--video", "a.gif"]) == 0
    assert "by agent: caller_0 1, caller_1 1" in capsys.readouterr().out and len(imageio.imread("a.gif")) == 4


def test_load_takes_an_agent_or_a_policy_and_needs_no_state(trained):
    for name in ("caller", "caller_0", "caller_1"):
        assert [a3c.load(trained, agent=name).act({"colour": colour}) for colour in (1, 2, 3)] == [1, 2, 3]
    assert a3c.load(trained, agent="dial").act(np.float32([4])) == pytest.approx(4, abs=0.5)
    with pytest.raises(a3c.UsageError, match="has the policies caller, dial"):
        a3c.load(trained)
    with pytest.raises(a3c.UsageError, match="did you mean 'caller_1'"):
        a3c.load(trained, agent="caler_1")


@pytest.mark.long
def test_export_gives_each_agents_own_actions(trained):
    for name, key, seen in (
        ("caller_1", "colour", np.int64([2, 3])),
        ("dial", "observation", np.float32([[3]])),
    ):
        assert main(["export", str(trained.directory), "--agent", name, "-o", "policy.onnx"]) == 0
        [actions] = onnxruntime.InferenceSession("policy.onnx").run(None, {key: seen})
        agent = a3c.load(trained, agent=name)
        wanted = [agent.act(each if name == "dial" else {key: each}) for each in seen]
        assert actions == pytest.approx(np.array(wanted), abs=1e-5)


def test_only_a_critic_that_sees_the_state_explains_what_the_agents_cannot_see():
    def explained(run_dir, **settings):
        own = {"env_args": {"hidden_pay": 10}, "gamma": 0, "run_dir": run_dir, "lr": 5e-3}
        a3c.train(SIGNAL, steps=2000, **QUICK | own | settings)
        return a3c.resume(run_dir, steps=2500).metrics["policy/caller/explained_variance"]

    assert explained("with") > 0.9 and explained("without", state_critic=False) < 0.1
    saved = find_checkpoint("with")[1]
    assert not [name for name in saved.parameters if "value" in name or "critic" in name]


@pytest.mark.parametrize("algo", ["impala", "a2c", "trpo", "acktr", "auto", "support.stored:DECLARED"])
def test_other_algorithms_learn(algo):
    rate = {} if algo in ("impala", "trpo", "acktr") else {"lr": 1e-2, "batch": 256}
    finished = a3c.train(SIGNAL, algo=algo, steps=8000, **QUICK | rate)
    assert finished.metrics["policy/caller/return_mean"] > 0.5  # random play gets a third


def test_a_run_goes_through_stages_and_another_starts_from_it():
    stages = [{"until-steps": 500, "env-args": {"hidden_pay": 1}}, {}]
    first = a3c.train(SIGNAL, stages=stages, steps=1500, **QUICK)
    second = a3c.train(SIGNAL, init_from=first, steps=100, lr=0, **QUICK | {"run_dir": "second"})
    before, after = (find_checkpoint(run)[1] for run in (first, second))
    assert first.metrics["stage"] == 2 and np.array_equal(
        before.rule["policy1/critic"], after.rule["policy1/critic"]
    )
    assert all(np.array_equal(x, after.parameters[name]) for name, x in before.parameters.items())


@pytest.mark.parametrize(
    ("groups", "printed"),
    [
        ([], ["caller plays caller_0, caller_1", "dial plays dial"]),
        (["*"], ["caller_0 plays caller_0", "dial plays dial", "caller_1 plays caller_1"]),
        (["a/b = caller_1, caller_0"], ["a/b plays caller_0, caller_1", "dial plays dial"]),
        (["boss=caller_1"], ["boss plays caller_1", "caller plays caller_0", "dial plays dial"]),
    ],
)
def test_groups_are_found_printed_and_can_be_set(groups, printed, capsys):
    a3c.train(Signal, groups=groups, steps=10, **QUICK | {"quiet": False})
    lines = capsys.readouterr().out.splitlines()
    assert [line.removeprefix("Note: the policy ") for line in lines if " plays " in line] == printed
    assert [line for line in lines if f"export run --agent {printed[0].split()[0]} " in line]
    assert a3c.resume("run", steps=600).metrics["updates"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        *((f"--algo {algo}", f"--algo {algo} does not support") for algo in ("a3c", "sac", "td3", "dqn")),
        ("--teacher support.agents:takes_three", "--teacher does not support"),
        ("--task {} --task {}", "[[tasks]] does not support"),
        ("--group all=*", "dial has other spaces than caller_0"),
        ("--group a=caler_0", "did you mean 'caller_0'"),
        ("--group a=caller_* --group b=caller_1", "caller_1 is in another group"),
        ("--group dial=caller_0", "an agent outside it"),
        ("--self-play --target-return 1", "says nothing"),
        ("--opponent nowhere", "--opponent takes random"),
        (
            "--env support.agents:Nim --self-play --opponent support.agents:takes_three",
            "gave the illegal action",
        ),
        ("--self-play --preset self-play", "is for games with discrete actions"),
        ("--env CartPole-v1 --self-play", "--self-play needs a PettingZoo env"),
        ("--env mpe/simple-v3 --self-play", "needs a side to play"),
        ("--env mpe/simple_spraed-v4", "did you mean 'mpe/simple_spread-v4'"),
        ("--env mpe/simple_spread-v4 --env-arg n=2", "unexpected keyword argument 'n'"),
    ],
)
def test_what_cannot_work_is_refused_by_name(words, cause, capsys):
    env = [] if "--env " in words else ["--env", SIGNAL]
    assert main(["train", *env, "--serial", "--steps", "100", "--run-dir", "run", *words.split()]) == 2
    assert cause in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (
            "mpe/simple_speaker_listener_v4",
            ["act at once", "policy:       listener", "sees the env's state()"],
        ),
        ("classic/rps-v2", ["add --self-play"]),
        ("classic/tictactoe-v3", ["take turns", "masked by observation", "add --self-play"]),
        ("mpe2.simple_spread_v4:env", ["take turns", "parallel form too"]),
    ],
)
def test_check_understands_both_kinds(env, said, capsys):
    assert main(["check", "--env", env, "--steps", "100"]) == 0
    output = capsys.readouterr().out
    assert all(text in output for text in (*said, "auto takes --algo ppo"))


def test_check_names_the_agent_whose_observation_is_outside_its_space(capsys):
    Path("overshooting.py").write_text(
        "from support.agents import Signal\n"
        "class Env(Signal):\n"
        "    def draw(self):\n"
        "        return super().draw() | {'dial': [7.0]}\n"
    )
    assert main(["check", "--env", "overshooting:Env", "--steps", "20"]) == 1
    assert "outside its space, at step 0: {'dial'" in capsys.readouterr().out


def test_a_simulator_that_aborts_costs_only_the_step_that_it_was_in():
    own = {"env_args": {"crash_after": 203}, "serial": False, "workers": 1, "envs_per_worker": 1}
    line = a3c.train(SIGNAL, steps=500, batch=64, on_failure="ignore", **QUICK | own).metrics
    assert line["failed_episodes"] > 0 and line["policy/dial/steps"] == line["steps"]


@pytest.mark.long
@pytest.mark.parametrize("algo", ["ppo", "impala"])
def test_two_policies_survive_a_killed_worker_and_a_learner_restart_with_a_remote_host(algo, start):
    words = f"--env {SIGNAL} --algo {algo} --workers 1 --steps 2G --listen 127.0.0.1:0 --run-dir run"
    run = start("train", *words.split(), "--report-every", 0.1, "--checkpoint-every", 0.5)
    address()
    remote = start("worker", "--connect", "run", "--env", SIGNAL, "--workers", 1)
    wait_until(lambda: len(workers()) == 2 and all(worker["steps"] for worker in workers()) and checkpoints())
    for worker in workers():
        os.kill(worker["pid"], signal.SIGKILL)
    wait_until(lambda: [worker["restarts"] for worker in workers()] == [1, 1])
    goes_on()
    os.kill(learner := status()["learner_pid"], signal.SIGKILL)
    wait_until(lambda: status()["learner_pid"] != learner)
    remote.says("Joined", 2)
    goes_on()
    before = wait_until(lambda: len(workers()) == 2 and [worker["steps"] for worker in workers()])
    wait_until(lambda: all(now["steps"] > then + 500 for now, then in zip(workers(), before, strict=False)))
    wait_until(
        lambda: min(status()["metrics"][f"policy/{name}/return_mean"] for name in ("caller", "dial")) > 0.6
    )
    assert run.process.poll() is None and steps() and not metrics()[-1]["bad_messages"]
