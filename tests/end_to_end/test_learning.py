"""Real runs reach known optima. Budgets are several times what is needed, and a run stops at its target."""

import statistics

import numpy as np
import pytest

import a3c
from support import tasks
from support.commands import metrics

MODES = ["a3c", "impala", "ppo"]


def solves(env, target, **settings):
    settings = {
        "workers": 2,
        "envs_per_worker": 8,
        "rollout": 8,
        "batch": 64,
        "epochs": 2,
        "lr": 2e-3,
        "steps": "1M",
    } | settings
    finished = a3c.train(env, target_return=target, **settings)
    assert finished.outcome == "target", finished.metrics
    return finished


@pytest.mark.parametrize("algo", ["a3c", "impala", "ppo", "a2c", "trpo", "acktr"])
@pytest.mark.long
def test_every_algorithm_solves_cartpole(algo):
    assert a3c.train("CartPole-v1", algo=algo, workers=2, steps="2M", target_return=475).outcome == "target"


@pytest.mark.long
def test_ppo_reaches_minus_200_on_pendulum():
    assert a3c.train("Pendulum-v1", workers=2, steps="1M", target_return=-200).outcome == "target"


@pytest.mark.parametrize("algo", ["a3c", "impala"])
@pytest.mark.long
def test_the_defaults_of_a3c_and_impala_learn_pendulum(algo):
    finished = a3c.train("Pendulum-v1", algo=algo, preset="none", workers=2, steps="600k", target_return=-400)
    assert finished.outcome == "target"


@pytest.mark.parametrize("algo", MODES)
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (tasks.Recall, {"recurrent": "lstm", "recurrent_size": 16, "hidden": 16}),
        (tasks.Masked, {}),
        (tasks.Mixed, {}),
        (tasks.ImageAndVector, {}),
        (tasks.LastActionPays, {"rollout": 4}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
@pytest.mark.long
def test_small_tasks_are_solved_in_every_mode(algo, task, settings):
    finished = solves(task, 0.9, algo=algo, **settings)
    assert finished.evaluate(30)["return_mean"] > 0.8
    assert "raised" not in (finished.directory / "log.txt").read_text()
    steps = finished.metrics["steps"]
    assert a3c.resume(finished, steps=steps + 600, target_return=2).metrics["steps"] >= steps + 600


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
@pytest.mark.long
def test_standardised_pixels_learn(algo):
    finished = solves(tasks.LargeImageAndVector, 0.9, algo=algo, network="cnn-fast")
    assert finished.evaluate(30)["return_mean"] > 0.8


def test_a_mask_can_be_an_observation_key():
    assert (
        "illegal"
        not in (
            solves(tasks.Masked, 0.9, env_args={"where": "observation"}).directory / "log.txt"
        ).read_text()
    )


@pytest.mark.long
def test_recall_needs_memory():
    finished = a3c.train(tasks.Recall, algo="impala", workers=1, envs_per_worker=16, steps="30k")
    assert finished.evaluate(200)["return_mean"] < 0.7


@pytest.mark.parametrize("kind", tasks.AWKWARD)
@pytest.mark.long
def test_the_optimum_of_an_awkward_space_is_found(kind):
    space, best = tasks.AWKWARD[kind]
    finished = a3c.train(
        tasks.Awkward,
        env_args={"kind": kind},
        steps="12k",
        lr=4e-3,
        epochs=5,
        envs_per_worker=8,
        batch=256,
        serial=True,
        seed=0,
    )
    action = a3c.load(finished).act([1.0])
    assert space.contains(action) and action == pytest.approx(np.array(best), abs=0.2)


@pytest.mark.parametrize("algo", MODES)
@pytest.mark.parametrize("pay", [1e4, 1e-3])
@pytest.mark.long
def test_defaults_learn_at_any_scale(algo, pay):
    finished = a3c.train(
        tasks.Scaled, algo=algo, workers=2, env_args={"offset": 1000, "pay": pay}, target_return=0.95 * pay
    )
    agent = a3c.load(finished)
    assert finished.outcome == "target" and [agent.act([999.0]), agent.act([1001.0])] == [0, 1]


@pytest.mark.parametrize("algo", MODES)
@pytest.mark.long
def test_truncation_bootstraps_so_the_value_nears_ten(algo):
    settings = {
        "gamma": 0.9,
        "rollout": 7,
        "envs_per_worker": 4,
        "batch": 56,
        "lr": 0.01,
        "normalize_rewards": False,
    }
    finished = a3c.train(
        tasks.Counter, env_args={"blind": True}, algo=algo, steps="20k", serial=True, seed=0, **settings
    )
    value = a3c.load(finished).policy.evaluate_actions(np.zeros((1, 1)), np.zeros(1)).values[0]
    assert value == pytest.approx(10, abs=0.3)


def test_a_sigma_that_is_a_network_output_learns():
    solves(tasks.Mixed, 0.9, sigma="output")


@pytest.mark.long
def test_a_native_vector_env_learns():
    solves("CartPole-v1", 200, vector=True, algo="impala", envs_per_worker=32)


@pytest.mark.long
def test_ppos_preset_learns_with_as_many_workers_as_a_large_machine_has():
    finished = a3c.train("CartPole-v1", workers=16, report_every=0.1, run_dir="run")
    assert statistics.median(line["lag_mean"] for line in metrics() if line["lag_mean"] is not None) < 4
    assert finished.evaluate(20)["return_mean"] > 400


@pytest.mark.parametrize("algo", ["ppo", "a2c", "trpo", "acktr"])
def test_synchronous_runs_with_one_seed_are_bit_identical(algo):
    sizes = {"workers": 3, "envs_per_worker": 16, "rollout": 16, "steps": 5000}
    runs = [a3c.train("CartPole-v1", algo=algo, sync=True, seed=seed, **sizes) for seed in (7, 7, 8)]
    first, again, other = (a3c.load(finished).policy.network.parameters.tobytes() for finished in runs)
    assert first == again != other
    assert (
        runs[0].metrics["lag_mean"] == 0
        and runs[0].metrics["updates"] * 3 * 16 * 16 == runs[0].metrics["steps"]
    )


@pytest.mark.parametrize(("algo", "preset"), [("a3c", "atari-paper"), ("impala", "atari"), ("ppo", "atari")])
def test_atari_trains(algo, preset):
    finished = a3c.train("ALE/Pong-v5", algo=algo, preset=preset, workers=1, envs_per_worker=1, steps=40)
    assert finished.metrics["updates"] >= 1 and 1.5 < finished.metrics["entropy"] < 1.8


def test_a_run_that_reaches_its_target_reports_the_returns_that_met_it():
    sizes = {"workers": 1, "envs_per_worker": 1, "rollout": 100, "batch": 100}
    finished = a3c.train(tasks.Souring, steps=2000, target_return=1, **sizes)
    assert (finished.outcome, finished.metrics["return_mean"]) == ("target", 1)
