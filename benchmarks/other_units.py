"""Wrappers that change an env's units and nothing else, so a learner should do just as well behind them."""

import gymnasium as gym
import numpy as np

REWARD_FACTOR = 1000


def large_rewards(env: gym.Env) -> gym.Env:
    return gym.wrappers.TransformReward(env, lambda reward: REWARD_FACTOR * reward)


def rescaled_observations(env: gym.Env) -> gym.Env:
    """Each element gets a unit of its own, from a thousandth to a thousand, and a zero of its own."""
    shape, rng = env.observation_space.shape, np.random.default_rng(0)
    unit, zero = 10 ** rng.uniform(-3, 3, shape), rng.uniform(-100, 100, shape)
    space = gym.spaces.Box(-np.inf, np.inf, shape, np.float64)
    return gym.wrappers.TransformObservation(env, lambda seen: unit * (seen + zero), space)
