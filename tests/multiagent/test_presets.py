"""An env with several agents gets a preset of its own, whatever it is called."""

from pathlib import Path

import pytest

import a3c
from a3c.config.layers import resolve
from a3c.storage.archive import find_checkpoint
from support.commands import address, run

SIGNAL, NIM = "support.agents:Signal", "support.agents:Nim"
CONTINUOUS_GAME = {"env_args": {"continuous_actions": True}, "self_play": True}


def config_of(env, **settings):
    return find_checkpoint(a3c.train(env, steps=10, serial=True, quiet=True, **settings))[1].config


@pytest.mark.parametrize(
    ("env", "settings", "preset"),
    [
        (SIGNAL, {}, "agents"),
        (SIGNAL, {"algo": "auto"}, "agents"),
        (SIGNAL, {"preset": "none"}, "none"),
        (NIM, {"self_play": True}, "self-play"),
        ("mpe/simple_push-v3", CONTINUOUS_GAME, "agents"),
    ],
)
def test_the_preset_follows_the_env_unless_one_is_named(env, settings, preset):
    assert config_of(env, **settings).preset == preset


def test_a_flag_wins_over_the_preset_that_comes_late():
    config = config_of(SIGNAL, gamma=0.5, batch=1000)
    assert (config.gamma, config.batch, config.hidden) == (0.5, 1000, (128, 128))


@pytest.mark.parametrize(("steps", "batch"), [(10, 256), ("40k", 1000), ("1M", 4096)])
def test_a_short_run_gets_smaller_batches(steps, batch):
    assert resolve({"env": "mpe/simple_spread-v4", "steps": steps}).batch == batch


def test_a_sweep_goes_on_with_more_steps_and_seeds():
    for more in ("--steps 100 --seeds 1", "--steps 200 --seeds 2"):
        run("sweep", "--env", SIGNAL, "--serial", "--run-dir", "sweep", *more.split())
    assert [find_checkpoint(each)[1].counters.steps >= 200 for each in Path("sweep").rglob("seed-?")] == [
        True
    ] * 2


def test_a_learner_that_has_measured_the_env_takes_the_preset(start):
    start("learner", "--env", SIGNAL, "--algo", "auto", "--listen", "127.0.0.1:0").says("preset agents")


@pytest.mark.long
def test_a_learner_that_cannot_build_the_env_names_the_preset(start):
    learner = start("learner", "--env", SIGNAL, "--listen", "127.0.0.1:0", "--run-dir", "run")
    address()
    start("worker", "--connect", "run", "--env", SIGNAL, "--workers", 1)
    learner.says("--preset agents")
    assert learner.process.poll() is None
