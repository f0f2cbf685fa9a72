"""What is learned from a step that the env failed on.

Left out, such a step costs nothing, and a policy learns to take any risk that pays when it goes well. Ended
with no reward, it is a way out of an episode whose rewards are negative. So by default it leads back to the
observation that it began from, at a cost: it is then worth less than going on, whatever that is worth.
"""

import dataclasses

import numpy as np

from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.policies.normalize import Normalizer


def resolve_failures(rollout: Rollout, config: Config, normalizer: Normalizer) -> Rollout:
    """Turns each step that is marked as failed into an ordinary one, or into none, as the settings say."""
    if rollout.valid.all() or not (failed := rollout.terminated & ~rollout.valid).any():
        return rollout
    if config.on_failure == "ignore":
        return dataclasses.replace(rollout, terminated=rollout.terminated & ~failed)
    if config.failure_reward is not None:
        rewards = np.where(failed, np.float32(config.failure_reward), rollout.rewards)
        # The scale of rewards must take it in, or a large one would be cut as an outlier.
        returns = np.where(failed, rollout.running_returns + rewards, rollout.running_returns)
        return dataclasses.replace(
            rollout, rewards=rewards, running_returns=returns, valid=rollout.valid | failed
        )
    truncated = rollout.truncated | failed
    envs, times = truncated.T.nonzero()
    finals = {name: x[times, envs] for name, x in rollout.observations.items()}
    for name, array in finals.items():
        array[~failed[times, envs]] = rollout.final_observations[name]
    return dataclasses.replace(
        rollout,
        final_observations=finals,
        rewards=np.where(failed, np.float32(-_cost(rollout, normalizer)), rollout.rewards),
        terminated=rollout.terminated & ~failed,
        truncated=truncated,
        valid=rollout.valid | failed,
    )


def _cost(rollout: Rollout, normalizer: Normalizer) -> float:
    """A larger one would make frequent crashes cost more than steps earn, so that an early end would pay."""
    largest = float(np.abs(rollout.rewards).max())
    cost = largest + max(largest, normalizer.return_deviation)
    return cost or 1.0
