"""SBX's PPO on a metered CartPole: peer_sbx_ppo.py ENV_ID SEED."""

import sys

import gymnasium as gym
import metered  # noqa: F401  (registers the environments)
from sbx import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

# The RL Baselines3 Zoo's, with more envs and fewer epochs, since each call into JAX has a fixed cost.
ENVS = 32
SETTINGS = {
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 5,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "learning_rate": 2e-3,
}

if __name__ == "__main__":
    envs = DummyVecEnv([lambda: gym.make(sys.argv[1])] * ENVS)
    PPO("MlpPolicy", envs, seed=int(sys.argv[2]), **SETTINGS).learn(10**9)
