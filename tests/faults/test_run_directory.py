"""A run directory that was damaged, or that goes on with another env."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import a3c
from a3c.launch.cli import main
from a3c.launch.runs.run_directory import RunDirectory
from a3c.storage.checkpoint import Checkpoint
from support.commands import address, checkpoints, goes_on, metrics, status, steps, wait_until

CONFIG = Path("run/config.toml")


def train(**settings):
    settings = {"algo": "impala", "steps": 200, "lr": 0.0123, "serial": True, "quiet": True} | settings
    return a3c.train("support.tasks:Counter", run_dir="run", **settings)


def test_a_config_that_is_cut_anywhere_gives_the_runs_own_settings():
    train(env_args={"length": 12}, hidden=(8, 4), wrappers=["gymnasium.wrappers:RecordEpisodeStatistics"])
    whole, directory = CONFIG.read_bytes(), RunDirectory("run")
    expected = a3c.Config.from_dict(directory.read_settings())
    for length in [*range(0, len(whole), 7), *range(len(whole) - 80, len(whole))]:
        CONFIG.write_bytes(whole[:length])
        assert a3c.Config.from_dict(directory.read_settings()) == expected, whole[:length][-30:]


@pytest.mark.parametrize("command", ["resume run", "train --resume --run-dir run"])
@pytest.mark.parametrize("kept_bytes", [None, 0, 300])
def test_a_replay_run_resumes_whole_from_its_checkpoint_and_says_so(command, kept_bytes, capsys):
    train(algo="dqn", warm_up=100, tau=0.5)
    before, left = tomllib.loads(CONFIG.read_text()), CONFIG.read_bytes()[:kept_bytes]
    CONFIG.unlink()
    if kept_bytes is not None:
        CONFIG.write_bytes(left)
    assert main([*command.split(), "--steps", "300", "--tau", "0.25"]) == 0
    assert "config.toml is missing or cut short" in capsys.readouterr().err
    assert tomllib.loads(CONFIG.read_text()) == before | {"steps": 300, "tau": 0.25}
    assert metrics()[-1]["replay_steps"] >= 300
    assert kept_bytes is None or Path("run/config.toml.damaged").read_bytes() == left


def test_a_typing_mistake_in_a_whole_config_is_refused_with_its_line():
    train()
    CONFIG.write_text(CONFIG.read_text().replace("steps = 200", "steps = 1M"))
    with pytest.raises(a3c.UsageError, match=r"config.toml: .*line \d+"):
        a3c.resume("run")


@pytest.mark.parametrize("text", ["lr = 0.5\nsteps = 5000", "format = 1\nsteps = 5000\nlr = 0.5"])
def test_a_config_that_was_trimmed_by_hand_is_taken_as_it_is(text):
    train()
    CONFIG.write_text(text)
    assert RunDirectory("run").read_settings() == {"lr": 0.5, "steps": 5000}


def test_files_stay_in_the_run_directory_when_the_process_changes_its_own(monkeypatch, tmp_path):
    Path("elsewhere").mkdir()
    train(report_every=0.05, steps=3000, callback=lambda _: monkeypatch.chdir(tmp_path / "elsewhere"))
    assert not list((tmp_path / "elsewhere").iterdir()) and checkpoints(tmp_path / "run")


def test_a_cut_config_without_a_checkpoint_is_refused():
    train()
    CONFIG.write_bytes(CONFIG.read_bytes()[:300])
    shutil.rmtree("run/checkpoints")
    with pytest.raises(a3c.UsageError, match="cut short, and there is no checkpoint"):
        a3c.resume("run")


@pytest.mark.parametrize("text", [None, "", '{"format": 1, "sta', "[]"])
def test_a_run_resumes_without_its_history(text, capsys):
    train()
    Path("run/run.json").unlink()
    if text is not None:
        Path("run/run.json").write_text(text)
    assert a3c.resume("run", steps=1000).metrics["steps"] >= 1000
    assert "run.json is missing or damaged" in capsys.readouterr().err
    assert len(json.loads(Path("run/run.json").read_text())["starts"]) == 1


def test_a_later_format_is_not_taken_for_damage():
    train()
    Path("run/run.json").write_text('{"format": 2}')
    with pytest.raises(a3c.UsageError, match="run format 2"):
        a3c.resume("run")


def test_a_learner_listens_again_after_its_address_and_key_were_emptied(capsys):
    train(serial=False, workers=1, listen="127.0.0.1:0")
    for name in ("address", "token", "learner.key"):
        Path("run", name).write_text("")
    a3c.resume("run", steps=1000)
    assert "hosts need the new token" in capsys.readouterr().err
    assert RunDirectory("run").last_port() and Path("run/token").read_text().startswith("a3c1_")


def test_scores_belong_to_the_env_that_gave_them():
    scored = {"eval_every": 500, "eval_episodes": 1, "steps": 2000}
    assert train(env_args={"length": 10}, **scored).metrics["return_mean"] == 10
    assert a3c.resume("run", steps=3000, target_return=9).outcome == "target"
    old_best = Path("run/checkpoints/best.safetensors").read_bytes()

    run = a3c.resume("run", env_args={"length": 2})
    assert (run.outcome, run.metrics["return_mean"]) == ("steps", 2)
    assert Checkpoint.load(Path("run/checkpoints/best.safetensors")).counters.eval_return == 2
    assert Path("run/checkpoints/best-1.safetensors").read_bytes() == old_best
    assert Checkpoint.load(checkpoints()[-1]).counters.steps >= 3000


@pytest.mark.parametrize("fate", ["deleted", "moved", "taken"])
def test_a_run_that_loses_its_directory_goes_on_in_another_and_leaves_that_place_alone(start, fate):
    flags = "--env CartPole-v1 --steps 1G --workers 1 --report-every 0.1 --listen 127.0.0.1:0 --run-dir run"
    command = start("train", *flags.split())
    goes_on()
    listening, before = address(), steps()
    Path("run").rename("moved")  # in one step, since the run may write a file at any moment
    if fate == "deleted":
        shutil.rmtree("moved")
    if fate == "taken":
        train()
    files = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    command.says("was deleted, moved or taken by another run; this one goes on in")
    [spare] = Path().glob("run-rescued-*")
    wait_until(lambda: checkpoints(spare))
    assert RunDirectory(spare).is_live and address(spare) == listening
    command.process.terminate()
    assert command.wait() == 143 and f"a3c resume {spare.resolve()}" in command.output
    assert {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()} == files
    assert Path("run").exists() == (fate == "taken") and status(spare)["state"] == "stopped"
    reached = Checkpoint.load(checkpoints(spare)[-1]).counters.steps
    assert a3c.resume(spare, steps=reached + 1).metrics["steps"] > reached > before
