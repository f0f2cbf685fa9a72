"""PufferLib's trainer on a metered CartPole: peer_pufferlib.py ENV_ID SEED FOLDER."""

import os
import sys

os.environ["PATH"] = os.defpath  # with nvcc on it, PufferLib takes its CUDA kernel for granted

import gymnasium as gym
import metered  # noqa: F401  (registers the environments)
import pufferlib.emulation
import pufferlib.models
import pufferlib.vector
import torch
from pufferlib import pufferl

ENVS = 64  # as in its settings for classic control
# Its defaults are for millions of steps on a GPU, so here the batches are smaller, and used more often.
SETTINGS = {
    "device": "cpu",
    "use_rnn": False,
    "optimizer": "adam",
    "total_timesteps": 2_000_000,
    "bptt_horizon": 32,
    "minibatch_size": 512,
    "update_epochs": 4,
    "learning_rate": 0.005,
    "gamma": 0.95,
}

if __name__ == "__main__":
    env_id, seed, folder = sys.argv[1:]
    del sys.argv[1:]  # `load_config` reads them
    torch.set_num_threads(1)
    torch.manual_seed(int(seed))
    envs = pufferlib.vector.make(
        lambda buf=None, seed=0: pufferlib.emulation.GymnasiumPufferEnv(gym.make(env_id), buf=buf),
        num_envs=ENVS,
        backend=pufferlib.vector.Serial,
    )
    config = pufferl.load_config("default")["train"] | SETTINGS
    config |= {"env": env_id, "seed": int(seed), "data_dir": folder}
    trainer = pufferl.PuffeRL(config, envs, pufferlib.models.Default(envs.driver_env))
    while trainer.global_step < config["total_timesteps"]:
        trainer.evaluate()
        trainer.train()
