"""The learner's speed on the CPU and on the GPU, in turns, with no actors running. See docs/benchmarks.md."""

import dataclasses
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.launch.training.plan import plan_start
from a3c.learner.model import Model
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.acting.collectors import collector_for
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Vitals

PONG = {"env": "PongNoFrameskip-v4", "rollout": 32, "envs_per_worker": 32}
VECTORS = {"env": "Pendulum-v1", "rollout": 32, "envs_per_worker": 32, "preset": "none"}
CASES = {
    "PPO, MLP": VECTORS | {"algo": "ppo"},
    "PPO, LSTM": VECTORS | {"algo": "ppo", "recurrent": "lstm"},
    "SAC, MLP": VECTORS | {"algo": "sac", "sync": True, "replay_ratio": 0.02, "replay_size": 10_000},
    "PPO, cnn-fast": PONG | {"algo": "ppo"},
    "PPO, cnn": PONG | {"algo": "ppo", "network": "cnn"},
    "IMPALA, cnn": PONG | {"algo": "impala", "network": "cnn"},
    "IMPALA, resnet": PONG | {"algo": "impala", "network": "resnet"},
}
TURNS = 3


def seconds_for(model: Model, batch: Rollout) -> float:
    began = time.perf_counter()
    model.learner.observe(batch)
    model.compute(model.learner.next_update(batch.steps, 0.0))
    return time.perf_counter() - began


def steps_per_second(config: Config, devices: list[str], folder: Path) -> list[float]:
    rng, vitals = np.random.default_rng(0), Vitals()
    with open_envs(EnvSetup(config, folder), config.envs_per_worker, 0, rng, vitals) as envs:
        batch = collector_for(config, NetworkPolicy(config, envs.spaces), envs, rng, vitals, None).collect()
    models = [Model(dataclasses.replace(config, device=device), envs.spaces) for device in devices]
    for model in models:
        model.start(None, Path(tempfile.mkdtemp(dir=folder)), weights_only=False)
        for _ in range(2):  # to fill a replay, and then to load the kernels
            seconds_for(model, batch)
    turns = [[seconds_for(model, batch) for model in models] for _ in range(TURNS)]
    return [batch.steps / statistics.median(own) for own in zip(*turns, strict=True)]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this needs a GPU, and torch finds none")
    print(f"Steps learned from per second: {torch.get_num_threads()} threads; {torch.cuda.get_device_name()}")
    print("| Work | CPU | GPU | Ratio |\n|---|---|---|---|")
    for title, settings in CASES.items():
        config = plan_start(settings | {"seed": 0}, None, None, resume=False).config
        with tempfile.TemporaryDirectory() as folder:
            cpu, gpu = steps_per_second(config, ["cpu", "cuda"], Path(folder))
        print(f"| {title} | {cpu:,.0f} | {gpu:,.0f} | {gpu / cpu:.2g} |", flush=True)


if __name__ == "__main__":
    main()
