"""Stable-Baselines3's PPO on simple_spread, through SuperSuit: peer_supersuit.py SEED."""

import sys

import supersuit
import torch
from metered_agents import spread
from stable_baselines3 import PPO

ENVS = 8
SETTINGS = {"learning_rate": 1e-3, "batch_size": 256}  # those of PettingZoo's tutorial

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(int(sys.argv[1]))  # PPO's own `seed` needs a method that SuperSuit's envs lack
    one = supersuit.pettingzoo_env_to_vec_env_v1(spread())
    envs = supersuit.concat_vec_envs_v1(one, ENVS, num_cpus=2, base_class="stable_baselines3")
    PPO("MlpPolicy", envs, device="cpu", **SETTINGS).learn(10**9)
