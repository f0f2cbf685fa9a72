"""A collector for the commonest worker, which has one env. Between steps it does only what cannot wait."""

from time import monotonic

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.policies.folded import FoldedPolicy
from a3c.workers.acting.collector import Collector
from a3c.workers.envs.adapters.base import Ending
from a3c.workers.envs.adapters.plain import PlainAdapter
from a3c.workers.vitals import Phase


class LoneEnvCollector(Collector):
    """Gives the same rollouts as `Collector`, in fewer calls: see `FoldedPolicy` for why that matters."""

    _envs: PlainAdapter

    def _play(self, rollout: Rollout) -> tuple[Array, list[list[Ending]]]:
        current, rng = self._envs.buffer.arrays, self._rng
        [(name, array)] = current.items()
        row, seen = array[0, ...], rollout.observations[name][:, 0]
        act, step_env = FoldedPolicy(self.policy, self._config.rollout).step, self._envs.step_alone
        steps, results, inference_seconds = [], [], 0.0
        self.vitals.enter(Phase.SIMULATOR)
        for t in range(self._config.rollout):
            began = monotonic()
            seen[t] = row
            steps.append(step := act(current, None, rng))
            inference_seconds += monotonic() - began
            results.append(step_env(step.actions, row))
        self.vitals.enter(Phase.INFERENCE)
        self.vitals.move(inference_seconds, Phase.SIMULATOR, Phase.INFERENCE)
        actions, outputs, _ = zip(*steps, strict=True)
        rewards, endings = zip(*results, strict=True)
        rollout.actions[:, 0], rollout.rewards[:, 0] = np.concatenate(actions), rewards
        return np.concatenate(outputs, dtype=np.float32), list(endings)
