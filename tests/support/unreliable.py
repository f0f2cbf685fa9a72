"""Envs that fail by chance, or give one absurd reading. They count the steps that they finish in a file."""

import ctypes
import os
import random
import resource
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from support.faulty import hang_holding_the_gil, record, triggered
from support.tasks import Task

DICE = random.SystemRandom()


def finished_steps():
    return Path("finished").stat().st_size if Path("finished").exists() else 0


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


class Cue(Task):
    """Ten cues an episode, so chance scores 5."""

    length = 10

    def step(self, action):
        reward = self.reward(action)
        self.t, self.cue = self.t + 1, int(self.np_random.integers(2))
        return self.observe(), reward, self.t == self.length, False, {}


class Unreliable(gym.Wrapper):
    """Fails in a way `how`, with a `chance` at each step, or when a file of a fault's name appears."""

    def __init__(self, env=None, chance=0.0, how="segfault", pause=0.0, resetting=0.0, watches=False):
        super().__init__(gym.make(env) if env else Cue())
        self.chance, self.how, self.pause, self.resetting, self.watches = (
            chance,
            how,
            pause,
            resetting,
            watches,
        )
        self.count = os.open("finished", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def reset(self, **options):
        time.sleep(self.resetting)
        return self.env.reset(**options)

    def step(self, action):
        if self.pause:
            time.sleep(self.pause)
        observation, reward, *rest = self.env.step(action)
        fault = self.how if DICE.random() < self.chance else None
        if self.watches:
            fault = next(filter(triggered, ("segfault", "hang", "raise", "nan")), fault)
        if fault:
            return observation, fail(fault), *rest
        os.write(self.count, b".")
        return observation, reward, *rest

    def close(self):
        os.close(self.count)


def fail(how):
    if how == "segfault":
        segfault()
    if how == "hang":
        hang_holding_the_gil()
    if how == "raise":
        raise RuntimeError("the solver diverged")
    return np.nan


class Risky(Cue):
    """Action 1 pays 0.2 more, and fails one time in five."""

    def __init__(self, base=1.0, how="nan"):
        self.base, self.how = base, how

    def reward(self, action):
        return fail(self.how) if action and DICE.random() < 0.2 else self.base + 0.2 * action


class Dial(Cue):
    """`Cue` with a continuous action, whose sign must match."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def reward(self, action):
        return float(action[0] * (2 * self.cue - 1)) / 2 + 0.5


class RiskyDial(Risky):
    action_space = Dial.action_space

    def reward(self, action):
        return super().reward(action[0] > 0)


class Glitch(gym.Wrapper):
    """Gives one absurd `what`, at its step number `at`."""

    def __init__(self, what, at=305, continuous=False, size=None):
        super().__init__(Dial() if continuous else Cue())
        self.what, self.at, self.size, self.calls = what, at, size, 0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.calls += 1
        if self.calls == self.at and self.what == "reward":
            reward = self.size or -1e9
        if self.calls == self.at and self.what == "observation":
            observation = observation * 0 + 1e6
        return observation, reward, *rest


class InOtherUnits(Cue):
    def __init__(self, seen=1.0, paid=1.0):
        self.seen, self.paid = seen, paid

    def observe(self):
        return super().observe() * self.seen

    def reward(self, action):
        time.sleep(0.001)
        return super().reward(action) * self.paid


class Leaky(Cue):
    """Keeps 20 MB an episode, where closing does not free them."""

    kept = []  # noqa: RUF012

    def reset(self, **options):
        self.kept.append(np.ones(2_500_000))
        record("leaked", len(self.kept))
        time.sleep(0.05)
        return super().reset(**options)
