"""Small tasks with known optima."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def box(*shape, low=-1.0, high=1.0, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


class Task(gym.Env):
    """Shows a cue of 0 or 1, and pays up to 1 an episode for the matching action."""

    observation_space, action_space, length = box(1), spaces.Discrete(2), 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        self.t += 1
        reward = self.reward(action)
        return self.observe(), reward, self.t >= self.length, False, self.info()

    def observe(self):
        return np.array([2 * self.cue - 1], np.float32)

    def reward(self, action):
        return float(action == self.cue)

    def info(self):
        return {}


class LastActionPays(Task):
    length = 4

    def observe(self):
        return np.array([(2 * self.cue - 1) * self.t / 4], np.float32)

    def reward(self, action):
        return super().reward(action) * (self.t == self.length)


class Recall(Task):
    """The cue shows only at the first step, so a policy without memory scores a half."""

    length = 3

    def observe(self):
        return super().observe() * (self.t == 0)

    def reward(self, action):
        return super().reward(action) * (self.t == self.length)


class Flicker(Task):
    length = 12

    def __init__(self, rate, render_mode=None):
        self.metadata, self.render_mode = {"render_fps": rate}, render_mode

    def render(self):
        return np.full((16, 16, 3), 20 * self.t, np.uint8)


class Masked(Task):
    """The highest legal action pays. The network is not told which that is; an illegal one raises."""

    action_space = spaces.Discrete(4)

    def __init__(self, where="info"):
        self.where = where
        if where == "observation":
            self.observation_space = spaces.Dict({"x": box(1), "action_mask": spaces.MultiBinary(4)})

    def mask(self):
        return np.array([1, 1, 0, self.cue], np.int8)

    def observe(self):
        blank = np.zeros(1, np.float32)
        return {"x": blank, "action_mask": self.mask()} if self.where == "observation" else blank

    def info(self):
        return {"action_mask": self.mask()} if self.where == "info" else {}

    def reward(self, action):
        if not self.mask()[action]:
            raise ValueError(f"illegal action {action}")
        return float(action == (3 if self.cue else 1))


class Mixed(Task):
    action_space = spaces.Dict({"lever": box(1, low=2.0, high=6.0), "button": spaces.Discrete(2, start=5)})

    def reward(self, action):
        return (action["button"] - 5 == self.cue) / 2 + (
            1 - abs(action["lever"][0] - 3 - 2 * self.cue) / 2
        ) / 2


class Reach(Task):
    """Two continuous actions in an off-centre range. The cue says where in it they pay most."""

    action_space, length = box(2, low=100.0, high=104.0), 3

    def reward(self, action):
        return (1 - float(np.abs(action - 101 - 2 * self.cue).mean()) / 2) / self.length


class MaskedPair(Task):
    """Two discrete actions. The cue makes one choice of the first illegal, and says which pay."""

    action_space, length = spaces.MultiDiscrete([3, 2]), 3

    def info(self):
        return {"action_mask": np.array([self.cue, 1 - self.cue, 1, 1, 1])}

    def reward(self, action):
        assert self.info()["action_mask"][action[0]], f"illegal action {action}"
        return (float(action[0] == 1 - self.cue) + float(action[1] == self.cue)) / 2 / self.length


class ImageAndVector(Task):
    """Half of the reward needs the image, and half the vector."""

    observation_space = spaces.Dict(
        {"camera": box(10, 10, 3, low=0, high=255, dtype=np.uint8), "sensor": box(1)}
    )
    action_space = spaces.MultiDiscrete([2, 2])

    def observe(self):
        if self.t == 0:
            self.other = int(self.np_random.integers(2))
        camera = np.zeros((10, 10, 3), np.uint8)
        camera[:, 5 * self.other : 5 * self.other + 5] = 255
        return {"camera": camera, "sensor": super().observe()}

    def reward(self, action):
        return float(action[0] == self.cue) / 2 + float(action[1] == self.other) / 2


class LargeImageAndVector(ImageAndVector):
    observation_space = spaces.Dict(
        {"camera": box(70, 70, 3, low=0, high=255, dtype=np.uint8), "sensor": box(1)}
    )

    def observe(self):
        small = super().observe()
        return small | {"camera": small["camera"].repeat(7, axis=0).repeat(7, axis=1)}


class ImageAndLevers(ImageAndVector):
    action_space = box(2)

    def reward(self, action):
        return super().reward(action > 0)


class Scaled(Task):
    def __init__(self, offset=0.0, pay=1.0):
        self.offset, self.pay = offset, pay
        self.observation_space = box(1, low=-2000, high=2000)

    def observe(self):
        return super().observe() + self.offset

    def reward(self, action):
        return super().reward(action) * self.pay


AWKWARD = {
    "discrete-start": (spaces.Discrete(3, start=-7), -5),
    "multi-discrete-start": (spaces.MultiDiscrete([2, 3], start=[4, -2]), [5, -2]),
    "multi-discrete-2d": (spaces.MultiDiscrete([[2, 3], [3, 2]]), [[1, 0], [2, 1]]),
    "multi-binary": (spaces.MultiBinary(3), [1, 0, 1]),
    "off-centre": (box(2, low=100.0, high=104.0), [101, 103]),
    "unbounded": (box(1, low=-np.inf, high=np.inf), [1.5]),
    "half-bounded": (box(1, low=10.0, high=np.inf), [12]),
    "float64": (box(1, low=0.1, high=0.7, dtype=np.float64), [0.7]),
    "scalar": (box(low=-3.0, high=3.0), -2),
    "integer-box": (box(1, low=0, high=6, dtype=np.int32), [5]),
}


class Awkward(Task):
    def __init__(self, kind):
        self.action_space, self.best = AWKWARD[kind]

    def reward(self, action):
        return -float(np.abs(np.subtract(action, self.best)).sum())


class Counter(gym.Env):
    """Pays 1 a step, shows its step count, and is cut every `length` steps."""

    observation_space, action_space = box(1, low=0, high=1e6), spaces.Discrete(2)

    def __init__(self, length=5, blind=False, reuses=False, terminates=False):
        self.length, self.blind, self.reuses, self.terminates = length, blind, reuses, terminates
        self.array, self.calls = np.zeros(1, np.float32), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t, self.calls = self.t + 1, self.calls + 1
        ended = self.t == self.length
        return self.observe(), 1.0, ended and self.terminates, ended and not self.terminates, {"t": self.t}

    def observe(self):
        self.array[0] = self.t * (not self.blind)
        return self.array if self.reuses else self.array.copy()


def vector_counter(num_envs, mode="NextStep"):
    makers = [lambda i=i: Counter(3 + i) for i in range(num_envs)]
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode(mode))


def slow_vector(num_envs):
    from metered import Uneven  # on the path only under race.py

    return gym.vector.SyncVectorEnv([lambda: Uneven(Counter())] * num_envs)


def vector_masked(num_envs):
    return gym.vector.SyncVectorEnv([Masked] * num_envs)


class ShortOrLong(Counter):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = 1000 if self.np_random.random() < 0.5 else 10
        return result


class Lives(Counter):
    """Three lives of two steps each, and 100 points a step."""

    def reset(self, **options):
        return super().reset(**options)[0], {"lives": 3}

    def step(self, action):
        observation = super().step(action)[0]
        return observation, 100.0, self.t == 6, False, {"lives": 3 - self.t // 2}


class Everything(Task):
    """Every kind of observation and action at once, with a mask, in episodes of uneven length."""

    observation_space = spaces.Dict(
        {
            "grey": box(12, 12, low=0, high=255, dtype=np.uint8),
            "arm": spaces.Tuple((box(2, low=990, high=1010, dtype=np.float64), spaces.Discrete(3, start=-1))),
            "flags": spaces.MultiBinary(2),
            "dials": spaces.MultiDiscrete([2, 3]),
        }
    )
    action_space = spaces.Tuple(
        (box(2, low=0.0, high=5.0), spaces.Dict({"a": spaces.Discrete(3), "b": spaces.MultiBinary(1)}))
    )

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, _, _, info = super().step(action)
        draw = self.np_random.random()
        return observation, reward, draw < 0.15, draw > 0.85, info

    def observe(self):
        return self.observation_space.sample()

    def info(self):
        return {"action_mask": np.array([1, self.cue, 1 - self.cue, 1, 1])}

    def reward(self, action):
        assert self.info()["action_mask"][action[1]["a"]]
        return float(action[0].sum())


class Souring(Counter):
    """Its first 100 episodes pay 1, and all later ones -1. Each is one step long."""

    def __init__(self):
        super().__init__(length=1)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1.0 if self.calls <= 100 else -1.0, *rest
