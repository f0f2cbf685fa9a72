"""Runs whose env changes as they go."""

import json
import os
import signal
from pathlib import Path

import pytest

import a3c
from a3c.launch.cli import main
from a3c.storage.checkpoint import Checkpoint
from support import studies
from support.commands import address, checkpoints, goes_on, metrics, run, status, wait_until, workers

PAID = "support.studies:Paid"
QUICK = {"serial": True, "seed": 0, "preset": "none", "batch": 64, "lr": 1e-2, "run_dir": "run"}
FILE = """
env = "support.studies:Paid"
env-args = {length = 2}

[[stages]]
name = "easy"
until-return = 0.9

[[stages]]
name = "rich"
env-args = {pay = 100}
until-steps = "6k"

[[stages]]
name = "poor"
env = "support.studies:AlsoPaid"
env-args = {pay = 0.01}
"""


def evaluated(capsys, *words):
    capsys.readouterr()
    assert main(["eval", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_scores_and_the_best_checkpoint_belong_to_a_stage(capsys):
    Path("study.toml").write_text(FILE)
    finished = a3c.train(config="study.toml", steps=8000, eval_every=500, report_every=0.05, **QUICK)
    lines = [line for line in metrics() if line["return_mean"] is not None]
    for stage, pay in [(1, 1), (2, 100), (3, 0.01)]:
        own = [line for line in lines if line["stage"] == stage]
        assert 0.9 * pay <= own[-1]["return_mean"] <= 1.001 * pay
        assert max(line["return_mean"] for line in own) <= 1.001 * pay
    assert 6000 <= [line for line in lines if line["stage"] == 2][-1]["steps"] < 6200
    assert Checkpoint.load(Path("run/checkpoints/best-stage-2.safetensors")).counters.eval_return == 100
    last = evaluated(capsys, "run")
    assert (last["stage"], last["which"]) == ("poor", "best") and last["return_mean"] == pytest.approx(0.01)
    assert evaluated(capsys, "run", "--stage", "rich")["return_mean"] == 100
    assert evaluated(capsys, "run", "--env-arg", "pay=5")["return_mean"] == 5
    assert a3c.resume(finished, steps=8500).metrics["return_mean"] == pytest.approx(0.01, rel=0.1)


def test_a_target_is_for_the_last_stage_and_a_run_is_evaluated_on_the_one_it_reached(capsys):
    stages = [{"name": "rich", "env-args": {"pay": 100}, "until-steps": 2000}, {"name": "usual"}]
    first = a3c.train(PAID, stages=stages, target_return=0.9, steps=1000, **QUICK)
    assert first.outcome == "steps" and evaluated(capsys, "run")["stage"] == "rich"
    second = a3c.resume(first, steps="1M")
    assert second.outcome == "target" and second.metrics["stage"] == 2 and second.metrics["return_mean"] <= 1


def test_a_replay_algorithm_follows_a_change_in_what_pays():
    class Changing(studies.Paid):
        def observe(self):
            return super().observe() * [1, 0]

    stages = [{"until-steps": 1000}, {"env-args": {"flip": True}}]
    small = {"hidden": 16, "minibatch": 32, "warm_up": 100, "replay_size": 9000, "serial": True, "seed": 0}
    finished = a3c.train(Changing, algo="dqn", stages=stages, steps=4000, replay_ratio=0.5, **small)
    assert finished.evaluate(20)["return_mean"] == 1


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ("[[stages]]\nname = 'a'\n[[stages]]", "stage 'a' would never end"),
        ("[[stages]]\nuntil-steps = 9\n[[stages]]\nuntil-steps = 5", "counts from the run's start"),
        ("[[stages]]\nuntil-retrun = 9\n[[stages]]", "until"),
        ("[[stages]]\nlr = 0.1", "the run's own settings go above the tables"),
        (
            "[[stages]]\nuntil-steps = 9\n[[stages]]\nname = 'b'\nenv = 'CartPole-v1'",
            "stage 'b' has other spaces",
        ),
        ("[[stages]]\nuntil-steps = 9\n[[stages]]\nname = 'b'\nenv-args = {size = 1}", "stage 'b'"),
        ("[[tasks]]\n[[tasks]]\nname = 'b'\nenv = 'support.tasks:Task'", "task 'b' has other spaces"),
        ("[[tasks]]\nname = 'a'\n[[tasks]]\nname = 'a'", "two are named 'a'"),
        ("[[tasks]]\nweight = 0", "weight"),
        (
            "[[tasks]]\nenv-args = {pay = 1}\n[[stages]]\nenv-args = {pay = 2}",
            "both set the env argument 'pay'",
        ),
        ("[[tasks]]\n" * 65, "64 at most"),
    ],
)
def test_bad_tables_are_refused_at_the_start(tables, cause, capsys):
    Path("study.toml").write_text(f"env = '{PAID}'\n{tables}")
    assert main(["train", "--config", "study.toml", "--serial", "--run-dir", "run"]) == 2
    assert cause in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.long
@pytest.mark.parametrize("algo", ["ppo", "a3c", "dqn"])
def test_every_host_changes_stage_without_a_restart_and_a_killed_run_resumes_in_it(algo, start):
    def played_by(stage):
        return {int(path.name.split("-")[1]) for path in Path().glob(f"{stage}-*")}

    stages = [
        {"env-args": {"mark": "easy"}, "until-steps": 12_000},
        {"name": "last", "env-args": {"mark": "hard"}},
    ]
    words = ["--env", PAID, "--env-arg", "wait=0.001", "--algo", algo, "--workers", 1, "--steps", "2G"]
    words += [
        "--listen",
        "127.0.0.1:0",
        "--report-every",
        0.1,
        "--checkpoint-every",
        "1h",
        "--run-dir",
        "run",
    ]
    learner = start("train", *words, *(f"--stage={stage}" for stage in stages))
    address()
    remote = start("worker", "--connect", "run", "--env", PAID, "--workers", 1)
    wait_until(lambda: len(played_by("hard")) == 2 and checkpoints())
    assert played_by("easy") == played_by("hard") and not any(worker["restarts"] for worker in workers())
    os.kill(learner.pid, signal.SIGKILL)
    learner.kill()
    for path in Path().glob("easy-*"):
        path.unlink()
    resumed = start("resume", "run")
    resumed.says("The run is in stage 'last'")
    wait_until(lambda: len(workers()) == 2 and len(played_by("hard")) >= 3)
    goes_on()
    assert status()["stage"] == "last" and not played_by("easy") and remote.process.poll() is None
    assert "last" in run("status", "run").stdout


def test_a_resume_takes_new_limits_but_no_stage_before_its_own(capsys):
    easy, hard = {"name": "easy", "until-steps": 100}, {"name": "hard", "until-steps": 200}
    first = a3c.train(PAID, stages=[easy, hard], **QUICK)
    assert a3c.resume(first, stages=[easy, hard | {"until-steps": 400}]).metrics["steps"] >= 400
    before = Path("run/config.toml").read_text()
    with pytest.raises(a3c.UsageError, match="in stage 'hard', which must stay number 2"):
        a3c.resume(first, stages=[easy, {"until-steps": 150}, hard])
    assert Path("run/config.toml").read_text() == before and capsys.readouterr().err == ""


def test_a_run_that_is_too_short_for_its_stages_says_so(capsys):
    a3c.train(PAID, stages=[{"name": "easy", "until-steps": "5M"}, {}], steps=100, **QUICK)
    said = capsys.readouterr()
    assert "end before stage 'easy' does" in said.err and "still in stage 'easy'" in said.out
