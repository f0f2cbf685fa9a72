import json
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

import a3c
from a3c.launch.cli import COMMANDS, main
from a3c.launch.runs import config_file
from support.commands import checkpoints, metrics, run

TRAIN = "train --env CartPole-v1"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "--env CartPole-v1"),
        ("train --env Cartpole-v1", "did you mean 'CartPole-v1'"),
        ("train --env suport.tasks:Task", "unknown module"),
        ("train --env support.tasks:Recal", "did you mean 'Recall'"),
        (f"{TRAIN} --wrokers 2", "did you mean '--workers'"),
        (f"{TRAIN} --algo impla", "did you mean 'impala'"),
        (f"{TRAIN} --preset cartpol", "did you mean 'cartpole'"),
        (f"{TRAIN} --gamma 1.5", "gamma: must be at most 1"),
        (f"{TRAIN} --lr nan", "not a finite number"),
        (f"{TRAIN} --workers 1e9", "at most 1024"),
        (f"{TRAIN} --steps lots", "whole number"),
        (f"{TRAIN} --env-arg rendermode=x", "did you mean 'render_mode'"),
        (f"{TRAIN} --env-arg oops", "KEY=VALUE"),
        (f"{TRAIN} --config absent.toml", "absent.toml: No such file"),
        (f"{TRAIN} --algo a3c --sync", "a3c does not support --sync"),
        (f"{TRAIN} --algo trpo --recurrent gru", "trpo does not support --recurrent"),
        (f"{TRAIN} --algo acktr --model support.models:layer_norm", "body.layers.1.weight"),
        (f"{TRAIN} --algo support.tasks:Task", "not a subclass of a3c.Rule"),
        (f"{TRAIN} --network cnn", "needs an image"),
        (f"{TRAIN} --listen nowhere", "HOST:PORT"),
        (f"{TRAIN} --rollout 60k --envs-per-worker 4000", "over the limit"),
        ("train --env support.faulty:Wide --hidden 2 --batch 4M --steps 1G --workers 1", "needs 3,200.2 GB"),
        (f"{TRAIN} --resume", "--run-dir"),
        ("train --env support.faulty:ThreeValues --workers 1", "step() gave 3 values"),
        ("train --env support.faulty:WrongShape", "has shape (1,), but its space says (3,)"),
        ("train --env support.faulty:Wordy", "Text is not a supported space"),
        ("resume absent", "not a run directory"),
        ("eval absent", "does not exist"),
        ("eval absent --video out.avi", ".mp4 or .gif"),
        ("status .", "no run has started"),
        ("worker --connect localhost:1", "no token"),
        ("worker --connect localhost", "HOST:PORT"),
        ("launch slurm --env CartPole-v1 --learners 2", "ppo does not support several learners"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, message, capsys):
    assert main(command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_bad_input_leaves_no_run_behind():
    assert main(["train", "--env", "Nothing-v0", "--run-dir", "run"]) == 2
    assert not Path("run").exists()


def test_a_missing_extra_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    assert main(["train", "--env", "ALE/Pong-v5", "--serial"]) == 2
    assert "pip install '.[atari]'" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert 5 < len(capsys.readouterr().out.splitlines()) < 75


@pytest.mark.parametrize(("algo", "lr", "rollout"), [("ppo", 0.0005, 32), ("sac", 0.004, 8)])
def test_help_all_gives_every_default(algo, lr, rollout, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--algo", algo, "--help-all"])
    settings = (
        capsys.readouterr().out.partition("The environment to train on")[2].partition("Defaults are")[0]
    )
    entries = [" ".join(entry.split()) for entry in re.findall(r"^  --.*(?:\n {3,}.*)?", settings, re.M)]
    assert len(entries) > 70 and f"--lr X learning rate ({lr})" in entries
    assert f"--rollout N steps per env in a rollout ({rollout})" in entries
    assert [entry for entry in entries if not re.search(r"\)$|default|unset", entry)] == []


def test_version(capsys):
    assert main(["--version"]) == 0 and capsys.readouterr().out == f"a3c {a3c.__version__}\n"


def test_a_run_directory_records_the_run_and_is_not_overwritten():
    for words in (
        ["init"],
        ["-c", "user.name=a3c", "-c", "user.email=a3c@localhost", "commit", "--allow-empty", "-m", "x"],
    ):
        run(*words, program=["git"])
    words = [
        *TRAIN.split(),
        "--steps",
        "3k",
        "--target_return",
        "1e3",
        "--hidden",
        8,
        4,
        "--run-dir",
        "my run",
    ]
    assert "a3c eval 'my run'" in run(*words).stdout
    [start] = json.loads(Path("my run/run.json").read_text())["starts"]
    assert (
        start["command"][1:] == list(map(str, words))
        and {"a3c", "numpy", "gymnasium"} <= start["versions"].keys()
    )
    assert start["git_commit"] == run("rev-parse", "HEAD", program=["git"]).stdout.strip()
    wanted = "steps seconds steps_per_s workers return_mean learning_rate entropy"
    wanted += " policy_loss value_loss total_loss"
    assert all(metrics("my run")[-1][name] is not None for name in wanted.split())

    saved = checkpoints("my run")[0].read_bytes()
    assert "already holds a run" in run(*words, expect=2).stderr
    assert checkpoints("my run")[0].read_bytes() == saved

    run("train", "--config", "my run/config.toml", "--run-dir", "again")
    assert tomllib.loads(Path("again/config.toml").read_text()) == tomllib.loads(
        Path("my run/config.toml").read_text()
    )


def test_config_files_as_people_save_them():
    Path("run.toml").write_bytes(
        b'\xef\xbb\xbfenv = "CartPole-v1"\r\nAlgo = "IMPALA"\r\nsteps = 1e6\r\ngae-lambda = 0.5\r\n'
    )
    config = a3c.Config.from_dict(config_file.read(Path("run.toml")))
    assert (config.env, config.algo, config.steps, config.gae_lambda) == ("CartPole-v1", "impala", 10**6, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr = 1\nsteps = 1M", "line 2"),
        ("gama = 1", "'gama'; did you mean 'gamma'"),
        ("gae-lambda = 1\ngae_lambda = 0", "set twice"),
    ],
)
def test_a_bad_config_file_names_the_line_or_key(text, message):
    Path("run.toml").write_text(text)
    with pytest.raises(a3c.UsageError, match=f"run.toml: .*{message}"):
        a3c.train("CartPole-v1", config="run.toml")


def test_check_passes_a_good_env_and_its_suggestion_runs(capsys):
    assert main(["check", "--env", "support.tasks:Masked", "--env-arg", "where=observation"]) == 0
    out = capsys.readouterr().out
    assert "no problems" in out and "two at once" in out
    suggested = shlex.split(out.partition("suggested: a3c ")[2].partition("\n")[0])
    assert main([*suggested, "--steps", "100"]) == 0


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ("OutOfBounds", "outside its space"),
        ("ThreeValues", "step() gave 3 values"),
        ("WrongShape", "has shape"),
        ("Exclusive", "with two at once"),
        ("Fragile --env-arg child=true", "left 1 process running"),
        ("Poisoned --env-arg what=reward", "reward is not finite"),
    ],
)
def test_check_reports_what_is_wrong(env, problem, capsys):
    assert main(f"check --steps 100 --env support.faulty:{env}".split()) == 1
    assert problem in capsys.readouterr().out


def test_a_run_that_is_out_of_time_says_how_to_go_on(capsys):
    a3c.train("support.unreliable:Unreliable", env_args={"pause": 1}, time_limit=1, workers=1, run_dir="run")
    said = capsys.readouterr().out
    assert "before any episode finished" in said and "resume run --time-limit 2\n" in said
