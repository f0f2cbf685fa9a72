"""Two goal envs whose reward says only whether the goal is reached. Random play almost never finds it.

a3c train --env examples.goals:BitFlip --algo dqn --hindsight --steps 30k
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Observation = dict[str, np.ndarray]


class GoalEnv(gym.Env[Observation, Any]):
    """Pays -1 a step until its state is at the goal. `--hindsight` calls the two `compute` methods."""

    state: np.ndarray
    goal: np.ndarray
    tolerance: float
    max_steps: int

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> bool:
        return bool(np.linalg.norm(achieved_goal - desired_goal) <= self.tolerance)

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> float:
        return 0.0 if self.compute_terminated(achieved_goal, desired_goal, info) else -1.0

    def begin(self, state: np.ndarray, goal: np.ndarray) -> tuple[Observation, dict[str, Any]]:
        self.state, self.goal, self.steps = state, goal, 0
        return self.observe(), {}

    def move_to(self, state: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.state, self.steps = state, self.steps + 1
        reward = self.compute_reward(state, self.goal, {})
        reached = self.compute_terminated(state, self.goal, {})
        return self.observe(), reward, reached, self.steps == self.max_steps, {"is_success": reached}

    def observe(self) -> Observation:
        return {"achieved_goal": self.state, "desired_goal": self.goal}


class BitFlip(GoalEnv):
    """Flip one bit a step, to turn one row of bits into another (Andrychowicz et al. 2017)."""

    tolerance = 0.0

    def __init__(self, bits: int = 15) -> None:
        row = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict(achieved_goal=row, desired_goal=row)
        self.action_space, self.max_steps = spaces.Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.begin(*self.np_random.integers(2, size=(2, self.max_steps), dtype=np.int8))

    def step(self, action: int) -> Any:
        state = self.state.copy()
        state[action] ^= 1
        return self.move_to(state)


class Reach(GoalEnv):
    """Steer a point in a cube to within a small distance of another."""

    tolerance, max_steps, speed = 0.05, 50, 0.1

    def __init__(self, dimensions: int = 4) -> None:
        self.action_space = spaces.Box(-1, 1, (dimensions,))
        self.observation_space = spaces.Dict(achieved_goal=self.action_space, desired_goal=self.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.begin(*self.np_random.uniform(-1, 1, (2, *self.action_space.shape)).astype(np.float32))

    def step(self, action: np.ndarray) -> Any:
        return self.move_to(np.clip(self.state + self.speed * action, -1, 1))
