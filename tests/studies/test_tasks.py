"""Several tasks at once, and PopArt."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import a3c
from a3c.data.gym_spaces import read_spaces
from a3c.data.spaces import TASK
from a3c.launch.cli import main
from a3c.learner.model import Model
from a3c.policies.normalize import MEAN, VARIANCE, spread_of
from support import studies
from support.parts import shaken

PAID = "support.studies:Paid"
RICH_AND_POOR = [
    {"name": "rich", "env-args": {"pay": 1000}},
    {"name": "poor", "env-args": {"flip": True}},
]
QUICK = {"serial": True, "seed": 0, "preset": "none"}


def model_with_statistics(**settings):
    config = a3c.Config(env=PAID, tasks=RICH_AND_POOR, seed=0, **settings)
    model = Model(config, read_spaces(studies.Paid.observation_space, studies.Paid.action_space))
    model.live.parameters[:] = shaken(model.policy).network.parameters
    model.merge_statistics(moments([300, -2], [90_000, 0.25]))
    return model


def moments(means, variances):
    """Of two observed numbers, two tasks' returns, and all returns."""
    return np.array([[10] * 5, [0, 0, *means, 0], [1, 1, *variances, 1]], float)


def in_own_units(model, outputs, tasks):
    own = model.statistics[:, 2 + tasks]
    spreads = np.array(list(map(spread_of, own[MEAN], own[VARIANCE])))
    return own[MEAN] + spreads * outputs / model.config.reward_scale


@pytest.mark.parametrize("settings", [{}, {"reward_scale": 0.1}, {"recurrent": "gru"}])
def test_new_statistics_leave_every_value_as_it_was(settings):
    model, tasks = model_with_statistics(**settings), np.array([0, 1, 1, 0])
    observations = {"observation": np.random.default_rng(0).normal(size=(4, 2)).astype("f4"), TASK: tasks}

    def outputs():
        model.policy.normalizer.load(model.statistics)
        model.policy.network.load(model.live.parameters)
        return model.policy.forward(observations).values

    before = outputs()
    values = in_own_units(model, before, tasks)
    model.merge_statistics(moments([-5000, 7], [10, 400]))
    assert_allclose(in_own_units(model, outputs(), tasks), values, rtol=1e-3)
    assert not np.allclose(outputs(), before, rtol=0.1)


def test_a_target_for_an_output_stands_for_the_usual_target_for_a_value():
    model, tasks, rng = model_with_statistics(), np.array([0, 1, 0, 1]), np.random.default_rng(0)
    model.policy.normalizer.load(model.statistics)
    following, rewards = rng.normal(size=(2, 4))
    discounts = np.array([0.9, 0.9, 0, 0])
    scaled = model.policy.normalizer.scaled_rewards(rewards, discounts, tasks, model.config.reward_scale)
    target = rewards + discounts * in_own_units(model, following, tasks)
    assert_allclose(in_own_units(model, scaled + discounts * following, tasks), target, atol=1e-3)


def test_a_values_gradient_reaches_only_its_own_tasks_output():
    policy = model_with_statistics().policy
    forward = policy.forward({"observation": np.ones((3, 2), np.float32), TASK: np.array([1, 1, 0])})
    gradient = policy.layout.views(forward.backward(None, np.array([1, 2, 4], np.float32)))
    assert gradient["value_head.bias"].tolist() == [4, 3]


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ppo", {"steps": 6000, "batch": 256, "lr": 3e-3}),
        pytest.param("a3c", {"steps": 100_000, "lr": 2e-3, "entropy": 0.3}, marks=pytest.mark.long),
        ("dqn", {"steps": 1500, "hidden": 16, "minibatch": 32, "warm_up": 100, "replay_size": 5000}),
    ],
)
def test_large_rewards_do_not_drown_small_ones(algo, settings):
    finished = a3c.train(PAID, tasks=RICH_AND_POOR, algo=algo, **QUICK | settings)
    results = finished.evaluate(20)
    assert {name: own["return_mean"] for name, own in results["tasks"].items()} == {"rich": 1000, "poor": 1}
    last = finished.metrics
    assert last["return_mean"] == pytest.approx(
        (last["task/rich/return_mean"] + last["task/poor/return_mean"]) / 2
    )
    assert last["task/poor/return_mean"] > 0.7


def test_a_target_is_for_each_task():
    finished = a3c.train(PAID, tasks=RICH_AND_POOR, target_return=2, steps=2000, **QUICK)
    assert finished.outcome == "steps" and finished.metrics["return_mean"] > 100


@pytest.mark.parametrize("workers", [1, pytest.param(3, marks=pytest.mark.long)])
def test_steps_go_by_weight_however_slow_a_task_is(workers):
    tasks = [{"name": "fast"}, {"name": "slow", "weight": 3, "env-args": {"wait": 0.0005}}]
    last = a3c.train(PAID, tasks=tasks, steps=2000 * workers, rollout=8, workers=workers).metrics
    assert last["task/slow/steps"] + last["task/fast/steps"] == last["steps"]
    assert last["task/slow/steps"] / last["steps"] == pytest.approx(0.75, abs=0.03)


@pytest.mark.long
def test_one_tasks_crashes_are_its_own():
    tasks = [{"name": "sound"}, {"name": "frail", "env-args": {"crash": 0.1}}]
    last = a3c.train(PAID, tasks=tasks, steps=2000, workers=2).metrics
    assert last["task/sound/failed_episodes"] == 0 < last["task/frail/failed_episodes"]


def test_a_run_with_tasks_resumes_and_starts_another(capsys):
    first = a3c.train(PAID, tasks=RICH_AND_POOR, steps=6000, batch=256, lr=3e-3, run_dir="run", **QUICK)
    with pytest.raises(a3c.UsageError, match="the list of tasks"):
        a3c.resume(first, tasks=RICH_AND_POOR[::-1])
    second = a3c.resume(first, steps=6500)
    assert second.metrics["task/poor/steps"] > first.metrics["task/poor/steps"] > 2500
    alone = a3c.train(PAID, env_args={"flip": True}, init_from=second, steps=100, **QUICK)
    assert alone.evaluate(20)["return_mean"] == 1
    assert main(["eval", "run", "--task", "por"]) == 2 and "poor" in capsys.readouterr().err


@pytest.mark.long
def test_rebuilds_leave_each_task_its_share_and_its_scores():
    tasks = [{"name": "short", "weight": 4}, {"name": "long", "env-args": {"length": 20}}]
    last = a3c.train(PAID, tasks=tasks, steps=1500, rollout=8, rebuild_every=5, workers=1).metrics
    assert last["task/long/steps"] / last["steps"] == pytest.approx(0.2, abs=0.03)
    assert last["task/long/episodes"] > 5


def test_a_task_may_be_an_id_that_the_script_registered(monkeypatch):
    monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", studies.Paid))
    finished = a3c.train(tasks=[{"env": "Own-v0"}, {"env": studies.AlsoPaid}], steps=100, workers=1)
    assert finished.evaluate(1)["lengths"] == [1, 1]
