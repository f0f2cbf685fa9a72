"""Envs as people write them. Each is `Lamps` with one habit; the best return is 8, and chance gives 4."""

import argparse
import multiprocessing
import os
import signal
import sys
import time
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import a3c
from support.tasks import box


class Lamps(gym.Env):
    """One of two lamps is lit, and pressing its button pays."""

    observation_space, action_space = box(2, low=-np.inf, high=np.inf), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 8
        return self.light(), {}

    def step(self, action):
        reward = self.pay(action)
        self.left -= 1
        return self.light(), reward, not self.left, False, {}

    def light(self):
        self.lit = int(self.np_random.integers(2))
        return self.see()

    def see(self):
        return np.float32([self.lit, not self.lit])

    def pay(self, action):
        return float(action == self.lit)


class WithMethod(Lamps):
    action_space = spaces.Discrete(4)

    def action_masks(self):
        assert self.left, "the game is over"
        return [True, True, False, False]

    def pay(self, action):
        assert action < 2, "illegal"
        return super().pay(action)


def wrapped_method():
    return gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(WithMethod(), 6))


class Holder:
    def __init__(self):
        self.env = wrapped_method()
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
        self.reset, self.step = self.env.reset, self.env.step


def vector_method(num_envs):
    return gym.vector.SyncVectorEnv([wrapped_method] * num_envs)


class UnsortedKeys(Lamps):
    action_space = spaces.Dict(
        [("verb", spaces.Discrete(3)), ("force", box(1)), ("noun", spaces.MultiDiscrete([2, 4]))]
    )
    flags = (1, 1, 0, 0, 1, 0, 0, 0, 1)

    def action_masks(self):
        return np.array(self.flags)

    def pay(self, action):
        assert action["verb"] < 2 and action["noun"].tolist() == [1, 3], "illegal"
        return super().pay(action["verb"])


class NothingLegal(Lamps):
    def action_masks(self):
        return [False, False]


class Units(Lamps):
    def __init__(self, unit, offset=0.0, dtype="float32"):
        self.unit, self.offset = unit, offset
        self.observation_space = box(2, low=-np.inf, high=np.inf, dtype=dtype)

    def see(self):
        """Beside noise in ordinary units."""
        return np.array(
            [self.offset + self.unit * self.lit, self.np_random.random()], self.observation_space.dtype
        )


class Grid(Lamps):
    """The lamp is the last cell, which strided convolutions may not reach."""

    def __init__(self, shape=(10, 10, 3), dtype="uint8", high=255, unit=1):
        self.observation_space, self.unit = box(*shape, low=0, high=high, dtype=dtype), unit

    def see(self):
        grid = np.full(self.observation_space.shape, self.unit, self.observation_space.dtype)
        grid.flat[-1] *= 1 + self.lit
        return grid


class WithMission(Lamps):
    observation_space = spaces.Dict(lamps=Lamps.observation_space, mission=spaces.Text(20))

    def see(self):
        return {"lamps": super().see(), "mission": "press"}


class Loose(Lamps):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], None

    def step(self, action):
        seen, reward, terminated, *_ = super().step(action)
        return [
            None if terminated else seen[None].astype(float),
            np.array([[reward]]),
            int(terminated),
            0,
            None,
        ]


class FourValues(Lamps):
    def step(self, action):
        seen, reward, done, *_ = super().step(action)
        return seen, reward, done, {}


class NoLibrary:
    observation_space, action_space = Lamps.observation_space, Lamps.action_space

    def __init__(self):
        self.lamps = FourValues()

    def seed(self, seed):
        self.lamps.reset(seed=seed)

    def reset(self):
        return self.lamps.reset()[0]

    def step(self, action):
        return self.lamps.step(action)


class NoSeed(FourValues):
    def reset(self):
        return super().reset()[0]


gym.register("NoSeed-v0", NoSeed, max_episode_steps=20)
gym.register("FourValues-v0", FourValues, max_episode_steps=20)


class Meddles(Lamps):
    """Does to its process all that simulators are known to."""

    def __init__(self):
        argparse.ArgumentParser().parse_args()
        os.makedirs("mesh", exist_ok=True)
        assert os.path.basename(os.getcwd()) != "mesh"
        os.chdir("mesh")
        np.random.seed(0)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.child = multiprocessing.Process(target=lambda: time.sleep(600))
        self.child.start()
        sys.stdout.close()

    def reset(self, **options):
        with open(f"draws-{os.getpid()}", "a") as file:
            print(np.random.randint(2**30), file=file)
        return super().reset(**options)

    def close(self):
        self.child.kill()
        self.child.join()


class EndsItsChild(Lamps):
    def pay(self, action):
        if self.left == 1 and not os.path.exists("ended"):
            child = multiprocessing.Process(target=lambda: time.sleep(600))
            child.start()
            while child.is_alive():
                child.terminate()
                child.join(0.1)
            with open("ended", "w") as file:
                print(child.exitcode, file=file)
        return super().pay(action)


class Chatty(Lamps):
    def pay(self, action):
        print("residual " * 300)
        os.write(2, b"from C\n")
        return super().pay(action)


class Shrinks(Lamps):
    def see(self):
        return super().see()[: 1 if self.left == 4 else 2]


class Fractions(Lamps):
    observation_space = box(2, low=0, high=9, dtype=np.int32)

    def see(self):
        return super().see() * (0.5 if self.left < 8 else 1)


class TwoRewards(Lamps):
    def pay(self, action):
        return np.ones(2)


class Scale(gym.RewardWrapper):
    def __init__(self, env, factor, *, negate=False):
        super().__init__(env)
        self.factor = -factor if negate else factor

    def reward(self, reward):
        return self.factor * reward


class WithLevel(Lamps):
    """Pays its level, which is set from outside. Its `env` is a map, and `reset` has no defaults."""

    level, env = 0, np.zeros((2, 2))

    def reset(self, seed, options):
        return super().reset(seed=seed)

    def action_mask(self, player):
        raise AssertionError("this helper is not for a3c")

    def pay(self, action):
        return float(self.level)


class OldWithLevel(NoLibrary):
    level = 0

    def step(self, action):
        seen, _, done, info = super().step(action)
        return seen, self.level, done, info


gym.register("WithLevel-v0", WithLevel)
gym.register(
    "Clipped-v0", WithLevel, additional_wrappers=(gym.wrappers.ClipReward.wrapper_spec(max_reward=2),)
)


def at_level(env, level):
    env.set_wrapper_attr("level", level)
    return env


class AllLegalInInfo(Lamps):
    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": [1, 1]}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": [1, 1]}

    def pay(self, action):
        return float(action)


class Stricter(gym.Wrapper):
    def __init__(self):
        super().__init__(AllLegalInInfo())

    @property
    def action_masks(self):
        return [False, True]


class AddedToLogits(Lamps):
    def action_masks(self):
        return np.array([0, -np.inf])


class LateMask(Lamps):
    def step(self, action):
        return *super().step(action)[:4], {"action_masks": [1, 1]} if self.left else {}


class LooseVector(gym.vector.VectorWrapper):
    def __init__(self, rewards=1, mode="NextStep"):
        super().__init__(gym.vector.SyncVectorEnv([AllLegalInInfo] * 2, autoreset_mode=mode))
        self.rewards = rewards

    def step(self, actions):
        seen, _, terminated, truncated, _ = self.env.step(actions)
        return seen, np.ones((2, self.rewards)), terminated, truncated, None


@dataclass
class Cap:
    cap: float | None = 5.0


CAPPED = a3c.Algorithm(rule="support.stored:Reinforce", settings=Cap)
