"""A gantry crane, and a controller of the kind that a lab already has. docs/study.md trains on them."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

GRAVITY, SECONDS_PER_STEP, EPISODE_STEPS, MAX_ACCELERATION = 9.81, 0.1, 150, 2.0
SIGNALS = ("position", "speed", "angle", "swing")
Observation = dict[str, np.ndarray]


@dataclass
class Crane(gym.Env[Observation, np.ndarray]):
    """Bring a load on a rope to rest at the origin, by accelerating its trolley along two axes.

    A step pays up to 1 near that, and next to nothing a few metres away. With `sparse`, only parking pays,
    and ends the episode.
    """

    distance: float = 10.0  # it starts between half as far and this far away, in metres
    rope: float = 2.0
    sparse: bool = False
    tolerance: float = 0.5  # the error under which the load counts as parked

    observation_space = gym.spaces.Dict({name: gym.spaces.Box(-np.inf, np.inf, (2,)) for name in SIGNALS})
    action_space = gym.spaces.Box(-MAX_ACCELERATION, MAX_ACCELERATION, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        metres, bearing = self.np_random.uniform([self.distance / 2, 0], [self.distance, 2 * math.pi])
        self.position = metres * np.array([math.cos(bearing), math.sin(bearing)])
        self.speed, self.angle, self.swing = np.zeros((3, 2))
        self.steps = 0
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.speed += SECONDS_PER_STEP * (action - 0.2 * self.speed)
        self.position += SECONDS_PER_STEP * self.speed
        pull = GRAVITY * np.sin(self.angle) + action * np.cos(self.angle)
        self.swing -= SECONDS_PER_STEP * (pull / self.rope + 0.02 * self.swing)
        self.angle += SECONDS_PER_STEP * self.swing
        self.steps += 1
        sway = self.rope * math.hypot(*self.angle, *self.swing * math.sqrt(self.rope / GRAVITY))
        error = math.hypot(*self.position, *self.speed / 2, 2 * sway)
        is_parked = error < self.tolerance
        reward = float(is_parked) if self.sparse else math.exp(-error)
        info = {"sway": sway, "state": "parked" if is_parked else "moving"}
        return self._observation(), reward, self.sparse and is_parked, self.steps >= EPISODE_STEPS, info

    def _observation(self) -> Observation:
        return {name: getattr(self, name).astype(np.float32) for name in SIGNALS}


def controller(observation: Observation) -> np.ndarray:
    """Steers the trolley by its position and speed, and ignores the load, which goes on swinging."""
    push = -0.3 * observation["position"] - 0.8 * observation["speed"]
    return np.clip(push, -MAX_ACCELERATION, MAX_ACCELERATION)
