"""Default PPO beside random play, on envs as their packages ship them. See docs/envs-and-models.md.

First: pip install minigrid highway-env popgym bsuite gym==0.23.1
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

import a3c
from a3c.config import layers
from a3c.workers.envs.instance import EnvInstance
from a3c.workers.envs.setup import EnvSetup

TASKS = {
    "minigrid": {"env": "minigrid:MiniGrid-Empty-Random-6x6-v0", "steps": 50_000},
    "highway": {"env": "highway_env:highway-fast-v0", "steps": 10_000},
    "popgym": {"env": "popgym:popgym-RepeatPreviousEasy-v0", "steps": 100_000, "recurrent": "gru"},
    "dm_env": {"env": "bsuite.environments.catch:Catch", "steps": 50_000},
    "gym": {"env": "gym:CartPole-v1", "steps": 50_000},
}
EPISODES = 30


def random_return(env: str, folder: Path) -> float:
    instance = EnvInstance(EnvSetup(layers.resolve({"env": env}), folder), 0, 1, seed=0)
    instance.env.action_space.seed(0)
    total = 0.0
    for seed in range(EPISODES):
        instance.reset(seed)
        ends = [False]
        while not np.any(ends):
            _, reward, *ends, _ = instance.env.step(instance.env.action_space.sample())
            total += reward
    instance.close()
    return total / EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=[*TASKS, "all"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in TASKS if "all" in arguments.tasks else arguments.tasks:
        with tempfile.TemporaryDirectory() as folder:
            scores = []
            for seed in range(1, arguments.seeds + 1):
                run = a3c.train(**TASKS[name], seed=seed, run_dir=Path(folder, str(seed)), quiet=True)
                scores.append(run.evaluate(EPISODES)["return_mean"])
            chance = random_return(TASKS[name]["env"], Path(folder))
        spread = f"{statistics.median(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})"
        print(f"{TASKS[name]}: {spread}; random play {chance:.2f}", flush=True)


if __name__ == "__main__":
    main()
