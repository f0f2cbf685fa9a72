"""Stable-Baselines3 on a metered environment: peer_sb3.py {a2c,ppo} ENV_ID [SEED] [ENVS]."""

import sys

import gymnasium as gym
import metered  # noqa: F401  (registers the environments)
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

# After the RL Baselines3 Zoo's tuned values, without its schedules: (envs, normalise, settings).
# MuJoCo gets the defaults, because that contest is for time and the Zoo's larger networks are slower.
TUNED = {
    ("a2c", "CartPole"): (8, False, {"ent_coef": 0.0}),
    ("a2c", "Acrobot"): (16, True, {"ent_coef": 0.0}),
    ("a2c", "LunarLander"): (8, False, {"gamma": 0.995, "learning_rate": 8.3e-4, "ent_coef": 1e-5}),
    ("ppo", "CartPole"): (
        8,
        False,
        {
            "n_steps": 32,
            "batch_size": 256,
            "gae_lambda": 0.8,
            "gamma": 0.98,
            "n_epochs": 20,
            "learning_rate": 1e-3,
        },
    ),
    ("ppo", "Acrobot"): (16, True, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
    ("ppo", "LunarLander"): (
        16,
        False,
        {"n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01},
    ),
    ("ppo", "Pendulum"): (
        4,
        False,
        {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4},
    ),
}

if __name__ == "__main__":
    algo, env_id, *rest = sys.argv[1:]
    envs, normalise, settings = TUNED.get((algo, env_id.split("-")[1]), (1, True, {}))
    seed, envs = int(rest[0]) if rest else 0, int(rest[1]) if len(rest) > 1 else envs
    torch.set_num_threads(1)  # faster than two on networks of this size
    factories = [lambda: gym.make(env_id)] * envs
    env = SubprocVecEnv(factories, "fork") if env_id.startswith("Uneven") else DummyVecEnv(factories)
    trainer = {"a2c": A2C, "ppo": PPO}[algo]
    trainer("MlpPolicy", VecNormalize(env) if normalise else env, seed=seed, device="cpu", **settings).learn(
        10**9
    )
