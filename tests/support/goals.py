"""Goal envs."""

import itertools

import gymnasium as gym
import numpy as np
from gymnasium import spaces

UNREACHABLE, LENGTH = -1, 7
POSITION = spaces.Box(-1, 1e6, (1,))
episodes = itertools.count(1)


class Line(gym.Env):
    """Episode n walks from 10 n to 10 n + 7, so a position tells its episode and its step."""

    observation_space = spaces.Dict(achieved_goal=POSITION, desired_goal=POSITION)
    action_space = spaces.Discrete(2)

    def __init__(self, ending="truncated"):
        self.ending, self.position, self.info = ending, np.zeros(1, np.float32), {"t": np.zeros(1)}  # reused

    def reset(self, *, seed=None, options=None):
        self.position[0] = 10 * (next(episodes) % 1000)
        return self.observe(), {}

    def step(self, action):
        self.position += 1
        self.info["t"][0] = t = int(self.position[0]) % 10
        if t > LENGTH:
            raise RuntimeError("walked off the end")
        terminated, truncated = (t == LENGTH and self.ending == end for end in ("terminated", "truncated"))
        return self.observe(), -t / 100, terminated, truncated, self.info

    def observe(self):
        return {"achieved_goal": self.position, "desired_goal": np.float32([UNREACHABLE])}


class Walk(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal) - info["t"] / 100


class WalkThatStops(Walk):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return achieved_goal == desired_goal


class WalkWithNan(Walk):
    def compute_reward(self, achieved_goal, desired_goal, info):
        far = desired_goal - achieved_goal > 4
        return np.nan if far else super().compute_reward(achieved_goal, desired_goal, info)


class WalkThatRaises(WalkWithNan):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.asarray_chkfinite(super().compute_reward(achieved_goal, desired_goal, info))


class WalkForBatches(Walk):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.linalg.norm(achieved_goal - desired_goal, axis=1)


class WalkWithoutReturn(Walk):
    def compute_reward(self, achieved_goal, desired_goal, info):
        super().compute_reward(achieved_goal, desired_goal, info)


class WalkWithLargePrize(Walk):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return 1000 * (achieved_goal == desired_goal) - info["t"] / 100


class WalkWithWideGoals(Walk):
    observation_space = spaces.Dict(achieved_goal=POSITION, desired_goal=spaces.Box(-1, 1, (2,)))

    def observe(self):
        return super().observe() | {"desired_goal": np.zeros(2, np.float32)}


def doubled():
    return gym.wrappers.TransformReward(Walk(), lambda reward: 2 * reward)


def vector():
    return gym.vector.SyncVectorEnv([Walk] * 2)


class BitFlip(gym.Env):
    """As Stable-Baselines3 users write it: it ends at its goal, but has no `compute_terminated`."""

    def __init__(self, bits):
        self.bits, row = bits, spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict(observation=row, achieved_goal=row, desired_goal=row)
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.state[action] ^= 1
        self.t, reward = self.t + 1, self.compute_reward(self.state, self.goal, {})
        return self.observe(), reward, reward == 0, self.t == self.bits, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(achieved_goal != desired_goal).any(axis=-1).astype(np.float32)

    def observe(self):
        return {"observation": self.state, "achieved_goal": self.state, "desired_goal": self.goal}
