"""Code that a teacher, a task or a stage names runs only where the user has named it too."""

import json
import re
import shlex
import shutil

import pytest

import a3c
from a3c.config.for_hosts import acting_settings
from a3c.launch.cli import main
from a3c.launch.training.remote import own_config
from support.commands import checkpoints, metrics, run

SETTINGS = {
    "teacher": "support.studies:cue",
    "tasks": [{"env-args": {"pay": 2}}, {}],
    "stages": [{"env": "support.studies:Paid", "until-steps": 500}, {"env": "support.studies:AlsoPaid"}],
}
FLAGS = "--teacher support.studies:cue --trust support.studies:Paid --trust support.studies:AlsoPaid"


def test_a_bare_checkpoint_prints_the_flags_that_it_needs(capsys):
    a3c.train(steps=1000, serial=True, run_dir="run", **SETTINGS)
    shutil.copy(checkpoints()[-1], "policy.safetensors")
    for given in range(0, 6, 2):
        assert main(["eval", "policy.safetensors", *FLAGS.split()[:given]]) == 2
        assert f"add {' '.join(FLAGS.split()[given:])} " in capsys.readouterr().err
    assert main(["eval", "policy.safetensors", "--episodes", "1", *FLAGS.split()]) == 0
    assert a3c.load("policy.safetensors").act([1.0, 0.0]) == 1  # which imports none of them


@pytest.mark.long
def test_a_remote_worker_prints_the_flags_that_it_needs(start):
    tables = [f"--{kind}={table}" for kind in ("task", "stage") for table in SETTINGS[f"{kind}s"]]
    words = ["--listen", "127.0.0.1:0", "--teacher", SETTINGS["teacher"], "--steps", 3000, "--run-dir", "run"]
    learner = start("learner", *words, *tables)
    learner.says("--token-file")
    assert FLAGS in learner.output
    refusal = run("worker", "--connect", "run", expect=2).stderr
    flags = shlex.split(re.search(r"if you trust it, add (.*)", refusal)[1])
    assert flags == FLAGS.split()
    assert (
        "needs its teacher"
        in run("worker", "--connect", "run", *flags[2:], "--teacher=none", expect=2).stderr
    )
    run("worker", "--connect", "run", "--workers", 1, *flags)
    assert learner.wait() == 0 and metrics()[-1]["stage"] == 2 and metrics()[-1]["demonstration_steps"] > 500


def test_naming_a_bare_checkpoints_own_env_keeps_its_tasks_and_another_env_replaces_them(capsys):
    tasks = [{"env-args": {"pay": 0}}, {"env-args": {"length": 3}}]
    a3c.train("support.studies:Paid", tasks=tasks, steps=100, serial=True, run_dir="run")
    for env, lengths in [("Paid", [1, 3]), ("AlsoPaid", [1])]:
        capsys.readouterr()
        words = [
            "eval",
            str(checkpoints()[-1]),
            "--env",
            f"support.studies:{env}",
            "--episodes",
            "1",
            "--json",
        ]
        assert main(words) == 0
        results = json.loads(capsys.readouterr().out)
        assert results["lengths"] == lengths and ("tasks" in results) == (env == "Paid")


def test_a_tasks_program_needs_trust_even_if_the_runs_env_has_the_same_text():
    offered = acting_settings(a3c.Config(env="simulate", tasks=[{"program": "simulate"}]))
    with pytest.raises(a3c.UsageError, match="add --trust simulate"):
        own_config(offered, {})
