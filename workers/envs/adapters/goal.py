"""Goal envs, for `--hindsight`."""

import functools
from typing import Any, NamedTuple

import numpy as np

from a3c.arrays import Array
from a3c.data.goals import ACHIEVED, goal_leaf
from a3c.errors import UsageError
from a3c.journal.step import MAX_REWARD
from a3c.workers.envs.adapters.plain import PlainAdapter
from a3c.workers.envs.recovery import EnvPool
from a3c.workers.envs.results import read_step


class Achievement(NamedTuple):
    """What an env needs to know of a step to judge it against any goal."""

    goal: Array
    info: dict[str, Any]


class GoalAdapter(PlainAdapter):
    """Notes what each step achieved. A rollout has no `info`, nor the last observation of a termination."""

    def __init__(self, pool: EnvPool) -> None:
        if pool.instances[0].vectorized:
            raise UsageError("--hindsight does not support vector envs; use --envs-per-worker")
        super().__init__(pool)
        self.goal_leaf = goal_leaf(self.spaces)
        if not pool.instances[0].env.has_wrapper_attr("compute_reward"):
            raise UsageError(
                "--hindsight needs an env with compute_reward(achieved_goal, desired_goal, info)"
            )
        self._achievements: list[dict[int, Achievement]] = []

    def step(self, actions: Array) -> list[int]:
        self._achievements.append({})
        steps = [functools.partial(self._step_and_note, env) for env in range(self.count)]
        return self._step_each([*steps], self.decoder.each(actions))

    def take_achievements(self) -> list[dict[int, Achievement]]:
        """For each step since the last call, by env. An env that raised has none."""
        achievements, self._achievements = self._achievements, []
        return achievements

    def judge(self, env: int, achievement: Achievement, goal: Array) -> tuple[float, bool]:
        """The step's reward under this goal, and whether the env says that the episode would have ended."""
        own, arguments = self.pool.instances[env].env, (achievement.goal, goal, achievement.info)
        given = own.get_wrapper_attr("compute_reward")(*arguments)
        reward = np.asarray(given, float).item()
        if not abs(reward) < MAX_REWARD:  # written so that NaN, which None becomes, counts as too large
            raise ValueError(f"a reward of {given}")
        if not own.has_wrapper_attr("compute_terminated"):
            return reward, False
        return reward, bool(own.get_wrapper_attr("compute_terminated")(*arguments))

    def _step_and_note(self, env: int, action: Any) -> Any:
        result = read_step(self.pool.instances[env].env.step(action))
        observation, *_, info = result
        # Copies, since the env may reuse its own arrays.
        kept = {key: item.copy() if isinstance(item, np.ndarray) else item for key, item in info.items()}
        self._achievements[-1][env] = Achievement(np.array(observation[ACHIEVED]), kept)
        return result
