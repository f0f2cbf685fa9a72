"""`--demos` with datasets that Minari itself has written."""

from pathlib import Path

import gymnasium as gym
import pytest

import a3c

pytestmark = [pytest.mark.system, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(autouse=True)
def dataset(monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("datasets").absolute()))
    env, episodes = gym.make("CartPole-v1"), []
    for seed in range(4):
        seen, steps = [env.reset(seed=seed)[0]], []
        while not (steps and any(steps[-1][2:])):
            observation, *outcome, _ = env.step(action := int(seen[-1] @ [0.1, 0.5, 10, 2] > 0))
            seen.append(observation)
            steps.append((action, *outcome))
        columns = zip(
            ("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True
        )
        episodes.append(EpisodeBuffer(observations=seen, **{name: list(own) for name, own in columns}))
    minari.create_dataset_from_buffers("cartpole/steady-v0", episodes, env)


@pytest.mark.parametrize("name", ["cartpole/steady-v0", "datasets/cartpole/steady-v0"])
def test_a_dataset_is_imitated_by_its_id_or_its_folder(name):
    finished = a3c.train("CartPole-v1", demos=name, steps=500, workers=1, seed=0, preset="none")
    assert finished.metrics["demonstration_steps"] == 2000 and finished.evaluate(5)["return_mean"] > 300


@pytest.mark.parametrize(
    ("env", "name", "cause"),
    [
        ("Acrobot-v1", "cartpole/steady-v0", "it is of another env"),
        ("CartPole-v1", "other-v0", "neither a file"),
    ],
)
def test_another_envs_dataset_or_a_missing_one_is_refused(env, name, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        a3c.train(env, demos=name, serial=True)
