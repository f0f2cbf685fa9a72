"""The collector: n steps of a worker's envs, with one forward pass per step for all of them."""

from typing import Any

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Episode, Rollout
from a3c.data.spaces import MASK
from a3c.policies.distributions import NoisePool
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.envs.adapters.base import End, Ending, EnvAdapter
from a3c.workers.vitals import Phase, Vitals


class Collector:
    """Plays a policy in a worker's envs, and records what happens as rollouts. Episodes go on across them."""

    def __init__(
        self,
        config: Config,
        policy: NetworkPolicy,
        envs: EnvAdapter,
        rng: np.random.Generator,
        vitals: Vitals,
    ) -> None:
        self.policy, self.vitals = policy, vitals
        self._config, self._envs, self._rng = config, envs, NoisePool(rng)
        self._state: Array = np.zeros((envs.count, policy.network.state_size), np.float32)
        # Goes up by 1 with each rollout, from a random start. It tells a replay which rollout follows which.
        self._sequence = rng.spawn(1)[0].integers(2**62, size=envs.count)
        self._running_return: Any = np.float32(0)

    def collect(self) -> Rollout:
        rollout = self._blank()
        self._sequence = self._sequence + 1
        outputs, endings = self._play(rollout)
        for name, array in self._envs.buffer.arrays.items():
            rollout.observations[name][-1] = array
        _fill_endings(rollout, endings)
        self._fill_log_probs(rollout, outputs)
        if self._config.normalize_rewards:
            self._fill_running_returns(rollout)
        return rollout

    def take_episodes(self) -> list[Episode]:
        return self._envs.scores.take_finished()

    def _play(self, rollout: Rollout) -> tuple[Array, list[list[Ending]]]:
        """Fills observations, actions and rewards. Returns the network's outputs, and each step's endings."""
        policy, current, enter = self.policy, self._envs.buffer.arrays, self.vitals.enter
        outputs, endings = [], []
        for t in range(self._config.rollout):
            enter(Phase.INFERENCE)
            for name, array in current.items():
                rollout.observations[name][t] = array
            actions, output, state = policy.step(current, self._state, self._rng)
            rollout.actions[t] = actions
            outputs.append(output)
            if state is not None:
                self._state = state
            enter(Phase.SIMULATOR)
            rollout.rewards[t], ended = self._envs.step(actions)
            endings.append(ended)
            if ended and self._state.size:
                self._state[[ending.env for ending in ended]] = 0
        enter(Phase.INFERENCE)
        return np.concatenate(outputs), endings

    def _blank(self) -> Rollout:
        length, envs = grid = self._config.rollout, self._envs.count
        return Rollout(
            observations=self.policy.spaces.allocate(length + 1, envs),
            final_observations={},
            state=self._state.copy(),
            actions=np.zeros((*grid, self.policy.spaces.action_size), np.float32),
            log_probs=np.zeros(grid, np.float32),
            rewards=np.zeros(grid, np.float32),
            running_returns=np.zeros(grid, np.float32),
            terminated=np.zeros(grid, bool),
            truncated=np.zeros(grid, bool),
            valid=np.ones(grid, bool),
            columns={"env": self._envs.pool.first + np.arange(envs), "sequence": self._sequence},
        )

    def _fill_log_probs(self, rollout: Rollout, outputs: Array) -> None:
        """Once per rollout, because sampling needs no probabilities."""
        mask = None
        if MASK in rollout.observations:
            mask = rollout.observations[MASK][:-1].reshape(len(outputs), -1)
        actions = rollout.actions.reshape(len(outputs), -1)
        log_probs = self.policy.head.distribution(outputs, mask).log_prob(actions)
        rollout.log_probs[:] = log_probs.reshape(rollout.log_probs.shape)

    def _fill_running_returns(self, rollout: Rollout) -> None:
        rewards = np.clip(rollout.rewards, -1, 1) if self._config.clip_rewards else rollout.rewards
        decays = np.float32(self._config.gamma) * ~rollout.ends
        if self._envs.count == 1:  # NumPy adds two scalars much faster than two arrays
            rewards, decays = rewards[:, 0], decays[:, 0]
        totals = []
        for reward, decay in zip(rewards, decays, strict=True):
            totals.append(self._running_return + reward)
            self._running_return = totals[-1] * decay
        rollout.running_returns[:] = np.reshape(totals, rollout.rewards.shape)


def _fill_endings(rollout: Rollout, endings: list[list[Ending]]) -> None:
    finals: dict[tuple[int, int], Arrays] = {}
    for t, ended in enumerate(endings):
        for env, kind, final_observation in ended:
            if kind is End.NO_STEP:
                rollout.valid[t, env] = False
            elif kind is End.TERMINATED:
                rollout.terminated[t, env] = True
            elif final_observation:
                rollout.truncated[t, env] = True
                finals[env, t] = final_observation
    for name, steps in rollout.observations.items():
        in_order = [finals[key][name] for key in sorted(finals)]
        rollout.final_observations[name] = np.array(in_order) if finals else steps[0, :0]
