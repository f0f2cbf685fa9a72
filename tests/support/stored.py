"""The envs and the algorithms of the runs in tests/stored. A change here would outdate those runs."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import a3c


class Valves(gym.Env):
    """Dict observations with a mask, and Dict actions whose keys are not in sorted order."""

    observation_space = spaces.Dict(
        level=spaces.Box(90, 110, (2,), np.float64),
        shift=spaces.Discrete(3, start=1),
        action_mask=spaces.MultiBinary(5),
    )
    action_space = spaces.Dict(
        [("valve", spaces.Discrete(3)), ("flow", spaces.Box(2, 6, (1,))), ("pump", spaces.Discrete(2))]
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        high = self.level > 100
        reward = (action["pump"] == high[0]) + action["valve"] / 2 - abs(action["flow"][0] - 3 - 2 * high[1])
        self.t += 1
        return self.observe(), float(reward), self.t == 10, False, {}

    def observe(self):
        self.level, shift = self.np_random.uniform(90, 110, 2), int(self.np_random.integers(1, 4))
        mask = np.ones(5, np.int8)
        mask[1 + shift] = 0
        return {"level": self.level, "shift": shift, "action_mask": mask}


class Lamp(gym.Env):
    """A noisy image, large enough for `cnn-fast` to halve. Naming its brighter side pays."""

    observation_space = spaces.Box(0, 255, (64, 64), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.t = float(action == self.side), self.t + 1
        return self.observe(), reward, self.t == 10, False, {}

    def observe(self):
        self.side = int(self.np_random.integers(2))
        image = self.np_random.integers(100, size=(64, 64), dtype=np.uint8)
        image[:, 32 * self.side : 32 * self.side + 32] += 100
        return image


class Tiles(Lamp):
    """The same task in small codes."""

    observation_space = spaces.Box(0, 255, (8, 8, 1), np.uint8)

    def observe(self):
        self.side = int(self.np_random.integers(2))
        image = self.np_random.integers(2, size=(8, 8, 1), dtype=np.uint8)
        image[:, 4 * self.side : 4 * self.side + 4] += 2
        return image


class Dial(gym.Env):
    """Pays for turning a dial, whose range is off centre, to the level that it shows."""

    observation_space, action_space = spaces.Box(2, 6, (1,)), spaces.Box(2, 6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.t = 2 - abs(float(action[0] - self.level[0])), self.t + 1
        return self.observe(), reward, False, self.t == 10, {}

    def observe(self):
        self.level = self.np_random.uniform(2, 6, 1).astype(np.float32)
        return self.level


def nearly(observation):
    """A teacher for Dial."""
    return 4 + 0.8 * (observation - 4)


class Switch(Dial):
    """The same, with three positions."""

    action_space = spaces.Discrete(3, start=3)

    def step(self, action):
        return super().step([action])


class Slider(gym.Env):
    """A goal env. It pays for each step that ends with the slider near its goal."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(achieved_goal=action_space, desired_goal=action_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, (self.place, self.goal) = 0, self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        return self.observe(), {}

    def step(self, action):
        self.t, self.place = self.t + 1, np.clip(self.place + action / 2, -1, 1)
        return self.observe(), self.compute_reward(self.place, self.goal, {}), False, self.t == 10, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return float(abs(achieved_goal[0] - desired_goal[0]) < 0.2)

    def observe(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal}


class Reinforce(a3c.Rule):
    """Uses what the first release offered a rule: its constructor, state, hooks and any setting."""

    def __init__(self, config, policy, optimizer):
        super().__init__(config, policy, optimizer)
        self.settings = "a name that the base class must leave to its subclasses"
        self.state["calls"] = np.zeros(1)
        self.idled = False

    def update(self, batch, lr):
        self.state["calls"] += 1
        seen = a3c.replay(self.policy, batch, self.config)
        advantages = a3c.returns.gae(*seen.transitions, lam=self.config.gae_lambda).ravel()
        weights = -advantages * seen.valid / batch.steps
        gradient = seen.evaluation.backward(log_probs=weights, values=weights)
        stats = {"calls": self.state["calls"][0], "idled": self.idled}
        stats |= {"epochs": self.config.epochs, "damping": self.config.damping}
        return self.optimizer.delta(gradient, lr, self.config.max_grad_norm), stats

    def idle(self):
        self.idled = True


@dataclass
class Settings:
    sharpness: float = a3c.setting(1.0, "multiplies the advantages", positive=True)
    gae_lambda: float = 0.9


class Sharpened(a3c.Rule):
    def update(self, batch, lr):
        evaluated = a3c.replay(self.policy, batch, self.config)
        advantages = a3c.returns.gae(*evaluated.transitions, lam=self.settings.gae_lambda).ravel()
        weights = -advantages * evaluated.valid / batch.steps
        gradient = evaluated.evaluation.backward(log_probs=self.settings.sharpness * weights, values=weights)
        return self.optimizer.delta(gradient, lr, self.config.max_grad_norm), vars(self.settings)


DECLARED = a3c.Algorithm(rule=Sharpened, settings=Settings, defaults={"lr": 1e-2})
