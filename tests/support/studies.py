"""Envs and teachers for the tests of teachers, traces, stages and tasks."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from support.tasks import Task, box


class Walk(gym.Env):
    """A walk on a line, which ends past either edge or is cut off after six steps."""

    observation_space = spaces.Dict({"place": box(1, low=-9, high=9), "wind": box(2)})
    action_space = box(1, low=-1.0, high=3.0)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.place = 0, self.np_random.uniform(-2, 2)
        return self.observe(), {}

    def step(self, action):
        self.t, self.place = self.t + 1, self.place + float(action[0]) - 1 + self.wind[0]
        info = {"note": "=1+1", "words": 'a, "b"; ü\nc', "force": {"x": self.place / 3}, "object": object()}
        return self.observe(), -self.pay * abs(self.place), abs(self.place) > 2, self.t == 6, info

    def observe(self):
        self.wind = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return {"place": np.array([self.place], np.float32), "wind": self.wind}


def walker(observation):
    return 1 - observation["place"] / 8


class Paid(Task):
    """Pays `pay` for the cue, or with `flip` for the other action. It shows which of the two it wants."""

    observation_space = box(2)

    def __init__(self, pay=1.0, flip=False, wait=0.0, length=1, crash=0.0, mark=None):
        self.pay, self.flip, self.wait, self.length, self.crash = pay, flip, wait, length, crash
        self.mark = mark

    def observe(self):
        return np.array([2 * self.cue - 1, self.flip], np.float32)

    def reward(self, action):
        if self.wait:
            time.sleep(self.wait)
        if self.np_random.random() < self.crash:
            raise RuntimeError("the simulator crashed")
        if self.mark:
            Path(f"{self.mark}-{os.getpid()}").touch()
        return self.pay * float(action == self.cue ^ self.flip) / self.length


class AlsoPaid(Paid):
    pass


def cue(observation):
    return int(observation[0] > 0)


def reach(observation):
    return np.full(2, 102 + observation[0])


def masked_pair(observation):
    return [1 - cue(observation), cue(observation)]


def mixed(observation):
    return {"button": 5 + cue(observation), "lever": 4 + observation}


class Remembering:
    """For Recall, whose cue shows only at first."""

    first = None

    def __call__(self, observation):
        if self.first is None:
            self.first = cue(observation)
        return self.first


def too_far(observation):
    return [99.0, 101.0]


def too_short(observation):
    return [101.0]


def not_a_number(observation):
    return [np.nan, 101.0]


def ruled_out(observation):
    return [cue(observation), 0]


def fraction(observation):
    return 0.5


def raising(observation):
    return observation["speed"]


CALLS = []


def wrong_later(observation):
    CALLS.append(None)
    return 0 if len(CALLS) < 30 else 7
