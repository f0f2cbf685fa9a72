"""`a3c sweep` on this machine."""

import json
import os
import signal
from pathlib import Path

import pytest

from a3c.launch.cli import main
from a3c.launch.studies import grid
from support.commands import metrics, run, status, steps, wait_until

SWEEP = ["sweep", "--env", "support.studies:Paid", "--run-dir", "runs", "--serial"]


def starts(folder):
    return len(json.loads((folder / "run.json").read_text())["starts"])


@pytest.mark.long
def test_a_killed_sweep_goes_on_and_repeats_no_finished_run(start):
    words = [*SWEEP, "--seeds", 3, "--grid", "lr=1e-3,1e-2", "--steps", 2000, "--env-arg", "wait=0.001"]
    words += ["--checkpoint-every", 0.1, "--report-every", 0.1]
    folders = [Path(f"runs/lr={lr}/seed-{seed}") for seed in (1, 2, 3) for lr in (0.001, 0.01)]
    first = start(*words)
    wait_until(lambda: steps(folders[3]) > 500)
    first.kill()
    finished = {folder: metrics(folder) for folder in folders if status(folder).get("state") == "finished"}
    assert 3 <= len(finished) < 6
    assert f"{len(finished)} of 6 runs are finished" in run(*words).stdout
    assert {folder: metrics(folder) for folder in finished} == finished
    assert sorted(map(starts, folders)) == [1] * 5 + [2] and min(map(steps, folders)) >= 2000
    assert "6 of 6 runs are finished" in run(*words).stdout
    assert run("compare", "runs").stdout.count("Too few seeds") == 1


@pytest.mark.long
def test_the_runs_of_a_sweep_save_and_end_with_it(start):
    sweep = start(*SWEEP, "--seeds", 3, "--at-once", 2, "--steps", "1G", "--report-every", 0.1)
    wait_until(lambda: steps("runs/seed-1") and steps("runs/seed-2"))
    os.kill(sweep.pid, signal.SIGKILL)
    sweep.leaves_nothing()
    assert status("runs/seed-1")["state"] == "stopped" and not Path("runs/seed-3").exists()


@pytest.mark.long
def test_a_sweep_takes_more_steps_or_seeds_but_no_other_settings(capsys):
    assert main([*SWEEP, "--seeds", "1", "--steps", "100"]) == 0
    assert main([*SWEEP, "--seeds", "2", "--steps", "300"]) == 0
    assert min(steps("runs/seed-1"), steps("runs/seed-2")) >= 300
    assert main([*SWEEP, "--seeds", "2", "--steps", "300", "--lr", "0.5"]) == 2
    assert "was run with another --lr" in capsys.readouterr().err
    assert main([*SWEEP, "--seeds", "7-7", "--steps", "300", "--lr", "0.5"]) == 2
    assert main([*SWEEP, "--seeds", "1", "--steps", "100", "--lr", "0.5", "--run-dir", "other"]) == 0
    assert main([*SWEEP, "--seeds", "2", "--steps", "100", "--run-dir", "other"]) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--grid lr=0.1,fast", "lr"),
        ("--grid rl=0.1,0.2", "rl"),
        ("--grid lr", "NAME=VALUE,VALUE"),
        ("--grid steps=1,000", "ambiguous"),
        ("--grid lr=0.1 --grid lr=0.2", "twice"),
        ("--grid seed=1,2", "--seeds"),
        ("--seeds 0", "a count such as 5"),
        ("--seeds 600 --grid lr=1,2", "1,200 runs"),
        ("--seeds 1-99999999999", "1,000 runs at most"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run_starts(flags, cause, capsys):
    assert main([*SWEEP, *flags.split()]) == 2
    assert cause in capsys.readouterr().err and not Path("runs").exists()


def test_values_stay_text_and_never_lead_out_of_the_folder(capsys):
    assert main([*SWEEP, "--seeds", "4,9", "--grid", "env.mark=../$(x) y,[1, 2]", "--dry-run"]) == 0
    _, *commands = capsys.readouterr().out.splitlines()
    assert len(commands) == 4 and not any("runs/.." in line for line in commands)
    assert grid.read_axis(" Env.Mark = a, (1,2) ").values == ["a", "(1,2)"]


def test_a_grid_over_an_argument_that_every_stage_sets_is_warned_of(capsys):
    stages = ["--stage", "{'until-steps': 5, 'env-args': {'pay': 1}}", "--stage", "{'env-args': {'pay': 2}}"]
    assert main([*SWEEP, *stages, "--grid", "env.pay=3,4", "--dry-run"]) == 0
    assert "env argument pay has no effect, since every stage sets its own" in capsys.readouterr().err
