"""The teacher and the tasks of studies.py."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

GAMES = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1")
WIDEST_OBSERVATION = 6


def lander(observation: np.ndarray) -> np.ndarray:
    """For LunarLanderContinuous. Leans towards the pad, and holds one rate of descent at any height."""
    x, _, speed_x, speed_y, angle, spin, left_leg, right_leg = observation
    if left_leg or right_leg:
        return np.array([-1.0, 0.0])
    lean = np.clip(0.3 * x + 0.3 * speed_x, -0.4, 0.4)
    return np.clip([-4 * (speed_y + 0.35), 4 * (angle - lean) + 3 * spin], -1, 1)


class Game(gym.Env[np.ndarray, int]):
    """One of three classic tasks, in spaces that fit them all. Each has its own part of the observation."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (len(GAMES) * WIDEST_OBSERVATION,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, game: str, pay: float = 1.0, wait: float = 0.0) -> None:
        self._env, self._index = gym.make(game, disable_env_checker=True), GAMES.index(game)
        self._pay, self._wait = pay, wait

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        return self._padded(self._env.reset(seed=seed)[0]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._wait:
            time.sleep(self._wait)
        own = (min(action, 1), action, np.array([2.0 * (action - 1)]))[self._index]
        observation, reward, terminated, truncated, _ = self._env.step(own)
        return self._padded(observation), self._pay * float(reward), terminated, truncated, {}

    def _padded(self, own: np.ndarray) -> np.ndarray:
        parts = np.zeros((len(GAMES), WIDEST_OBSERVATION), np.float32)
        parts[self._index, : len(own)] = own
        return parts.ravel()
