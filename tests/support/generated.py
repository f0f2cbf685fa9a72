"""An env with any spaces."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def pieces(space, value):
    """Each part of a space that is not nested, with that part of a value, in the space's own order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return [piece for key in keys for piece in pieces(space[key], value[key])]
    return [(space, value)]


def choices_in(space, action):
    """For each discrete element: how many choices it has, and which this action takes."""
    found = []
    for part, value in pieces(space, action):
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            counts = (
                np.full(part.shape, 2)
                if isinstance(part, spaces.MultiBinary)
                else getattr(part, "nvec", None)
            )
            taken = np.ravel(value - getattr(part, "start", 0))
            found += zip(np.ravel(part.n if counts is None else counts), taken, strict=True)
    return found


class Generated(gym.Env):
    """Allows one choice of each discrete element, by a flat mask, and raises at any illegal action."""

    def __init__(self, path):
        self.observation_space, self.action_space = pickle.loads(Path(path).read_bytes())

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert choices_in(self.action_space, action) == self.legal
        self.steps += 1
        observation, info = self.observe()
        return observation, 1.0, False, self.steps == 5, info

    def observe(self):
        self.legal = choices_in(self.action_space, self.action_space.sample())
        flags = [choice == taken for count, taken in self.legal for choice in range(count)]
        return self.observation_space.sample(), {"action_mask": np.array(flags)} if flags else {}
