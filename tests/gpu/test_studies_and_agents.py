"""Teachers, tasks and several agents bring networks of their own, which must follow the policy to the GPU."""

import json

import pytest

import a3c

pytestmark = pytest.mark.gpu
QUICK = {"serial": True, "seed": 0, "quiet": True, "device": "cuda"}


def train_on_gpu(env, **settings):
    finished = a3c.train(env, **QUICK | settings)
    assert json.loads((finished.directory / "run.json").read_text())["starts"][-1]["device"].startswith(
        "cuda"
    )
    return finished


@pytest.mark.parametrize(
    ("algo", "settings"), [("ppo", {}), ("sac", {"minibatch": 32, "warm_up": 50, "critic_hidden": 16})]
)
def test_a_teacher_is_imitated(algo, settings):
    teaching = {"teacher": "support.studies:reach", "teacher_steps": 200, "steps": 600, "lr": 1e-5}
    finished = train_on_gpu("support.tasks:Reach", algo=algo, **teaching | settings)
    assert finished.evaluate(20)["return_mean"] > 0.9


def test_large_rewards_do_not_drown_small_ones():
    tasks = [{"name": "rich", "env-args": {"pay": 1000}}, {"name": "poor", "env-args": {"flip": True}}]
    finished = train_on_gpu("support.studies:Paid", tasks=tasks, steps=10_000, batch=256, lr=3e-3)
    scores = finished.evaluate(20)["tasks"]
    assert scores["rich"]["return_mean"] == 1000 and scores["poor"]["return_mean"] == 1


def test_two_policies_learn_with_a_critic_of_the_state():
    finished = train_on_gpu("support.agents:Signal", steps=12_000, lr=5e-3, envs_per_worker=8)
    assert finished.metrics["policy/caller/return_mean"] > 0.8


def test_self_play_finds_the_winning_moves():
    finished = train_on_gpu("support.agents:Nim", self_play=True, steps=20_000, lr=3e-3, envs_per_worker=8)
    agent = a3c.load(finished)
    assert [agent.act({"stones": stones, "action_mask": [1, 1]}) + 1 for stones in (2, 4, 5)] == [2, 1, 2]
