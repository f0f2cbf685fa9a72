"""Stable-Baselines3's A2C on Pong, with the RL Baselines3 Zoo's Atari settings: peer_sb3_pong.py [SEED]."""

import sys

import ale_py  # noqa: F401  (registers the environments)
import gymnasium as gym
from metered import Meter
from stable_baselines3 import A2C
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack

if __name__ == "__main__":
    factories = [lambda: Meter(AtariWrapper(gym.make("PongNoFrameskip-v4")))] * 16
    env = VecFrameStack(SubprocVecEnv(factories, "fork"), 4)
    optimizer = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    A2C(
        "CnnPolicy", env, ent_coef=0.01, vf_coef=0.25, policy_kwargs=optimizer, seed=seed, device="cpu"
    ).learn(10**9)
