"""What is learned from a step that the env failed on.

Left out, such a step costs nothing, and a policy learns to take any risk that pays when it goes well. Ended
with no reward, it is a way out of an episode whose rewards are negative. So by default it leads back to the
observation that it began from, at a cost: it is then worth less than going on, whatever that is worth.
"""

import dataclasses
import logging
from collections import defaultdict, deque

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.policies.normalize import Normalizer

log = logging.getLogger(__name__)
STEPS_TO_JUDGE_BY = 1000
MIN_STEPS_FOR_A_COST = 32  # a slow env's batch may hold the failure alone, and so show no reward
MIN_LAMBDA_FOR_A_COST = 0.95  # with less, a policy can settle on a risk before the critic has learned


class FailedSteps:
    """Turns each step that is marked as failed into an ordinary one, or into none, as the settings say."""

    def __init__(self, config: Config) -> None:
        self._config, self._check = config, FailureRewardCheck(config)
        self._latest_rewards: defaultdict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=MIN_STEPS_FOR_A_COST)
        )

    def resolve(self, rollout: Rollout, normalizer: Normalizer) -> Rollout:
        """Takes every batch, since those without a failure show what one should cost."""
        config, by_task = self._config, _rewards_by_task(rollout)
        self._check.note(rollout)
        for task, rewards in by_task.items():
            self._latest_rewards[task].extend(rewards[-MIN_STEPS_FOR_A_COST:].tolist())
        if rollout.valid.all() or not (failed := rollout.terminated & ~rollout.valid).any():
            return rollout
        if config.on_failure == "ignore":
            return dataclasses.replace(rollout, terminated=rollout.terminated & ~failed)
        if config.failure_reward is not None:
            return _ended(rollout, failed, config.failure_reward)
        costs = np.zeros(len(rollout.state), np.float32)
        for task, rewards in by_task.items():
            if len(rewards) < MIN_STEPS_FOR_A_COST:
                rewards = np.array(self._latest_rewards[task])
            costs[rollout.tasks == task] = _cost(rewards, config, normalizer.return_deviation(task))
        return _led_back(rollout, failed, costs)


def _rewards_by_task(rollout: Rollout) -> dict[int, Array]:
    if "task" not in rollout.columns:
        return {0: rollout.rewards[rollout.valid]}
    tasks = rollout.tasks
    return {task: rollout.rewards[rollout.valid & (tasks == task)] for task in set(tasks.tolist())}


def _ended(rollout: Rollout, failed: Array, reward: float) -> Rollout:
    rewards = np.where(failed, np.float32(reward), rollout.rewards)
    # The scale of rewards must take it in, or a large one would be cut as an outlier.
    returns = np.where(failed, rollout.running_returns + rewards, rollout.running_returns)
    return dataclasses.replace(
        rollout, rewards=rewards, running_returns=returns, valid=rollout.valid | failed
    )


def _led_back(rollout: Rollout, failed: Array, costs: Array) -> Rollout:
    truncated = rollout.truncated | failed
    envs, times = truncated.T.nonzero()
    finals = {name: x[times, envs] for name, x in rollout.observations.items()}
    for name, array in finals.items():
        array[~failed[times, envs]] = rollout.final_observations[name]
    return dataclasses.replace(
        rollout,
        final_observations=finals,
        rewards=np.where(failed, -costs, rollout.rewards),
        terminated=rollout.terminated & ~failed,
        truncated=truncated,
        valid=rollout.valid | failed,
    )


def _cost(rewards: Array, config: Config, return_deviation: float) -> float:
    """A larger one would make frequent crashes cost more than steps earn, so that an early end would pay."""
    largest = float(np.abs(rewards).max(initial=0))
    # Going on is judged by the next several rewards, and failing by the critic alone. Until the critic has
    # learned that rewards are negative, failing would look better by their sum.
    horizon = 1 / max(1 - config.gamma * max(config.gae_lambda, MIN_LAMBDA_FOR_A_COST), 1 / config.rollout)
    losses_ahead = -horizon * float(rewards.sum()) / max(1, len(rewards))
    return largest + max(largest, return_deviation, losses_ahead) or 1.0


class FailureRewardCheck:
    """Warns if `--failure-reward` is more than going on is worth, which teaches a policy to fail."""

    def __init__(self, config: Config) -> None:
        self._reward, self._gamma = config.failure_reward, config.gamma
        self._steps, self._terminations, self._total = 0, 0, 0.0

    def note(self, rollout: Rollout) -> None:
        """Judges once, by the run's first steps."""
        if self._reward is None or self._steps >= STEPS_TO_JUDGE_BY:
            return
        self._steps += rollout.steps
        self._terminations += int((rollout.terminated & rollout.valid).sum())
        self._total += float(rollout.rewards[rollout.valid].sum())
        if self._steps < STEPS_TO_JUDGE_BY:
            return
        # A time limit does not end the return, so only terminations and the discount do.
        ends = (1 - self._gamma) * self._steps + self._gamma * self._terminations
        if self._reward > (worth := self._total / max(ends, 1)):
            log.warning(
                "--failure-reward %g makes failing pay: going on is worth about %.4g. Set it well below that",
                *(self._reward, worth),
            )
