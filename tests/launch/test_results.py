"""What a user does with a finished run: evaluate, resume, plot, film and export."""

import csv
import json
import re
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.data.spaces import MASK
from a3c.launch.cli import main
from a3c.launch.tools.export import STATE
from a3c.storage.checkpoint import Checkpoint
from support import tasks
from support.commands import checkpoints, metrics, run


def evaluated(capsys, *words):
    capsys.readouterr()
    assert main(["eval", "run", "--json", *map(str, words)]) == 0
    return json.loads(capsys.readouterr().out)


def test_evaluation_is_seeded_whatever_the_number_of_workers(capsys):
    a3c.train("CartPole-v1", steps=100, run_dir="run", serial=True)
    alone, shared, other = (
        evaluated(capsys, "--sample", *more) for more in ([], ["--workers", 3], ["--seed", 50])
    )
    assert alone == shared != other and len(set(alone["returns"])) > 1
    assert (alone["which"], alone["episodes"], alone["return_std"]) == (
        "latest",
        10,
        pytest.approx(np.std(alone["returns"])),
    )


def test_evaluation_does_not_favour_short_episodes(capsys):
    a3c.train(tasks.ShortOrLong, steps=100, run_dir="run", serial=True)
    env = tasks.ShortOrLong()
    expected = [env.reset(seed=seed) and env.length for seed in range(12)]
    assert evaluated(capsys, "--episodes", 12, "--workers", 4)["lengths"] == expected and set(expected) == {
        10,
        1000,
    }


def test_an_endless_episode_stops_at_a_cap_and_says_so(capsys):
    a3c.train(tasks.Counter, env_args={"length": -1}, steps=100, run_dir="run", serial=True)
    assert main(["eval", "run", "--episodes", "1"]) == 0
    assert "1 stopped at the cap of 30,000 steps" in capsys.readouterr().out


def test_evaluation_replays_an_episode_that_the_env_lost(capsys):
    a3c.train(
        "support.faulty:Poisoned", env_args={"what": "raise", "every": 10}, steps=50, run_dir="run", workers=1
    )
    assert evaluated(capsys, "--episodes", 4)["returns"] == [7] * 4


@pytest.mark.parametrize("algo", ["a3c", "impala", "ppo"])
def test_a_resume_continues_everything(algo):
    settings = {
        "algo": algo,
        "preset": "none",
        "workers": 1,
        "report_every": 0.05,
        "objective": "adaptive-kl",
        "lr": 1e-3,
    }
    a3c.train("CartPole-v1", steps="1G", run_dir="run", callback=lambda m: m["steps"] > 6000, **settings)
    before, old = Checkpoint.load(checkpoints()[-1]), metrics()
    total = round(before.counters.steps / 0.6)
    a3c.resume("run", steps=before.counters.steps)  # nothing to do, so it saves exactly what it loaded
    untouched = Checkpoint.load(checkpoints()[-1])
    for part in ("parameters", "optimizer", "statistics", "rule"):
        np.testing.assert_equal(getattr(untouched, part), getattr(before, part))
    assert before.optimizer.any() and untouched.counters.recent_returns == before.counters.recent_returns

    a3c.train("CartPole-v1", steps=total, run_dir="run", resume=True)
    lines = metrics()
    assert lines[: len(old)] == old and total <= lines[-1]["steps"] < total + 1024
    assert max(line["learning_rate"] for line in lines[len(old) :]) <= 0.401e-3
    for name in ("steps", "seconds", "episodes", "updates"):
        assert [line[name] for line in lines] == sorted(line[name] for line in lines)
    curve = EventAccumulator("run").Reload().Scalars("episodes")
    assert [(point.step, point.value) for point in curve] == [
        (line["steps"], line["episodes"]) for line in lines
    ]
    with pytest.raises(a3c.UsageError, match="hidden cannot change"):
        a3c.resume("run", hidden=3)


def test_plot_makes_a_band_of_seeds_labelled_by_what_differs(capsys):
    for lr, seed in ((0.001, 1), (0.001, 2), (0.01, 1)):
        a3c.train(
            "CartPole-v1",
            algo="impala",
            preset="none",
            steps=5000,
            lr=lr,
            seed=seed,
            run_dir=f"{lr}-{seed}",
            serial=True,
            quiet=True,
        )
    assert main(["plot", "0.001-1", "0.001-2", "0.01-1", "-o", "curve.png", "--csv"]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert {(row["label"], row["runs"]) for row in rows} == {("lr=0.001", "2"), ("lr=0.01", "1")}
    finals, last = (
        [metrics(f"0.001-{seed}")[-1]["return_mean"] for seed in (1, 2)],
        [r for r in rows if r["runs"] == "2"][-1],
    )
    assert [float(last[name]) for name in ("min", "return_mean", "max")] == pytest.approx(
        [min(finals), np.mean(finals), max(finals)]
    )
    assert imageio.imread("curve.png").std() > 5
    assert (
        main(["plot", "0.01-1", "--metric", "entorpy", "--csv"]) == 2
        and "'entropy'" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("env", "name", "shape"),
    [("CartPole-v1", "a film.mp4", (400, 600)), (tasks.ImageAndVector, "film.gif", (10, 10))],
)
def test_a_video_shows_the_episode(env, name, shape, capsys):
    a3c.train(env, steps=100, run_dir="run", serial=True)
    [length] = evaluated(capsys, "--video", name)["lengths"]
    frames = imageio.mimread(name, memtest=False)
    assert len(frames) == length and frames[0].shape[:2] == shape and frames[0].std() > 1


def test_a3cs_recent_episodes_come_from_all_of_its_actors():
    a3c.train("support.faulty:PaysItsIndex", algo="a3c", workers=2, serial=True, steps=4000, run_dir="run")
    assert metrics()[-1]["return_mean"] == 0.5


@pytest.mark.parametrize(("name", "rate"), [("film.mp4", 4), ("film.gif", 4), ("film.gif", 100)])
def test_a_video_lasts_as_long_as_the_envs_frame_rate_says(name, rate, capsys):
    a3c.train(tasks.Flicker, env_args={"rate": rate}, steps=100, run_dir="run", serial=True)
    [length] = evaluated(capsys, "--video", name)["lengths"]
    with imageio.get_reader(name) as reader:
        first = reader.get_meta_data(0)
        seconds = first["duration"] if name.endswith("mp4") else len(reader) * first["duration"] / 1000
    assert seconds == pytest.approx(length / rate) and (name.endswith("mp4") or first["duration"] >= 20)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (lambda: tasks.Scaled(offset=1000), {}),
        (tasks.Mixed, {"sigma": "output", "recurrent": "gru"}),
        (tasks.ImageAndVector, {}),
        (tasks.LargeImageAndVector, {"network": "cnn-fast"}),
        (tasks.Everything, {"recurrent": "lstm"}),
    ],
    ids=["mlp", "gru", "cnn", "standardised-pixels", "dict-lstm-mask"],
)
@pytest.mark.long
def test_onnxruntime_and_load_choose_the_same_actions(task, settings):
    a3c.train(task, steps=1024, envs_per_worker=4, epochs=2, run_dir="run", serial=True, seed=0, **settings)
    assert main(["export", "run", "-o", "policy.onnx"]) == 0
    assert [path.name for path in Path().glob("policy*")] == ["policy.onnx"]
    runtime, agent, env, chosen = onnxruntime.InferenceSession("policy.onnx"), a3c.load("run"), task(), set()
    spaces, state_size = agent.policy.spaces, agent.policy.network.state_size
    for seed in range(15):
        (observation, info), ended, state = env.reset(seed=seed), False, np.zeros((1, state_size), np.float32)
        agent.reset()
        while not ended:
            feed = {leaf.name: np.array([leaf.pick(observation)], leaf.dtype) for leaf in spaces.observations}
            feed |= {MASK: info[MASK][None] > 0} if MASK in info else {}
            outputs = runtime.run(None, feed | ({STATE: state} if state_size else {}))
            action, state = agent.act(observation, mask=info.get(MASK)), outputs[-1]
            for leaf, output in zip(spaces.actions, outputs, strict=False):
                assert_allclose(output[0], leaf.pick(action), atol=1e-4)
            chosen.add(repr(action))
            observation, _, terminated, truncated, info = env.step(action)
            ended = terminated or truncated
    assert len(chosen) > 1


@pytest.mark.parametrize(
    ("ignored", "cause"),
    [("dynamic_shapes", "fixed the batch of observation at 2"), ("opset_version", "opset")],
)
@pytest.mark.long
def test_an_export_that_is_not_what_was_asked_for_is_not_written(ignored, cause, monkeypatch, capsys):
    a3c.train("CartPole-v1", steps=100, run_dir="run", serial=True)
    export = torch.onnx.export
    monkeypatch.setattr(
        torch.onnx, "export", lambda *given, **named: export(*given, **named | {ignored: None})
    )
    assert main(["export", "run", "-o", "policy.onnx"]) == 1
    assert cause in capsys.readouterr().err and not Path("policy.onnx").exists()


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_loading_and_acting_need_nothing_from_posix(backend):
    a3c.train("CartPole-v1", steps=100, run_dir="run", serial=True, backend=backend)
    script = """
import os, signal, sys, numpy
if sys.argv[1] == "torch":
    import torch  # which has a build of its own for each system
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del signal.SIGHUP, signal.SIGKILL, signal.SIGUSR1, os.killpg, os.sched_getaffinity
import a3c
print(a3c.load("run").act(numpy.zeros(4)))
"""
    assert run("-c", script, backend, program=[sys.executable]).stdout in ("0\n", "1\n")


def test_the_progress_line_begins_with_what_a_user_steers_by():
    flags = ("--workers", 1, "--steps", "20k", "--report-every", 0.05, "--seed", 0)
    said = run("train", "--env", "CartPole-v1", *flags).stdout
    status = run("status", *Path("runs").iterdir(), "--json").stdout
    assert re.search(r"step [\d,+]+ \| [\d:]+ \| return [^|]+ \| length [^|]+ \| failed 0% \|.* loss", said)
    assert json.loads(status)["return_change"] > 0


def test_the_last_progress_line_is_of_the_last_report():
    flags = ("--workers", 1, "--time-limit", 2, "--report-every", 0.05, "--run-dir", "run")
    said = run("train", "--env", "CartPole-v1", *flags).stdout
    assert re.findall(r"% step ([\d,]+)", said)[-1] == f"{metrics()[-1]['steps']:,}"


def test_every_evaluation_is_in_the_metrics_however_rare_their_lines_are():
    flags = (
        "--workers",
        1,
        "--steps",
        "30k",
        "--eval-every",
        "2k",
        "--eval-episodes",
        1,
        "--report-every",
        600,
    )
    said = run("train", "--env", "CartPole-v1", *flags, "--run-dir", "run").stdout
    assert sum("eval_return" in line for line in metrics()) == said.count("evaluation over") > 1
