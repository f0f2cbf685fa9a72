"""A lean collector for the commonest worker: one env, one vector observed, and a NumPy network.

A slow simulator leaves the caches cold, so every call between two steps costs many times what it would in a
tight loop, and the simulator stands idle meanwhile. So whatever can be done once per rollout is.
"""

from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.networks.numpy_mlp import NumpyNetwork
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import OBSERVATION_CLIP
from a3c.workers.acting.collector import Collector
from a3c.workers.envs.adapters import Ending, EnvAdapter, PlainAdapter
from a3c.workers.vitals import Phase, Vitals


def collector_for(
    config: Config, policy: NetworkPolicy, envs: EnvAdapter, rng: np.random.Generator, vitals: Vitals
) -> Collector:
    leaf = policy.spaces.observations[0]
    lone = isinstance(envs, PlainAdapter) and envs.count == 1 and not config.life_loss
    plain = not leaf.path and leaf.dtype in ("float32", "float64") and policy.spaces.mask == "none"
    lean = lone and plain and isinstance(policy.network, NumpyNetwork) and leaf.kind == "vector"
    return (SoloCollector if lean else Collector)(config, policy, envs, rng, vitals)


class SoloCollector(Collector):
    _envs: PlainAdapter

    def _play(self, rollout: Rollout) -> tuple[Array, list[list[Ending]]]:
        [(name, current)] = self._envs.buffer.arrays.items()
        row, seen, step = current[0, ...], rollout.observations[name][:, 0], self._envs.step_alone
        think, choose = self._forward_pass(name, current.reshape(-1)), self._chooser(rollout)
        outputs, results, thinking = [], [], 0.0
        self.vitals.enter(Phase.SIMULATOR)
        for t in range(self._config.rollout):
            began = monotonic()
            seen[t] = row
            outputs.append(output := think())
            action = choose(t, output)
            thinking += monotonic() - began
            results.append(step(action, row))
        self.vitals.enter(Phase.INFERENCE)
        self.vitals.move(thinking, Phase.SIMULATOR, Phase.INFERENCE)
        rollout.rewards[:, 0] = [reward for reward, _ in results]
        return np.array(outputs, np.float32), [endings for _, endings in results]

    def _forward_pass(self, name: str, observation: Array) -> Callable[[], Array]:
        """`policy.act` on whatever `observation` then holds, with the normaliser's scale in the weights."""
        assert isinstance(self.policy.network, NumpyNetwork)
        first, *others = (m.astype(observation.dtype) for m in self.policy.network.folded_policy())
        inputs = np.ones(len(first), first.dtype)
        x = inputs[:-1]
        mean, high = np.zeros_like(x), np.full_like(x, np.inf)
        if affine := self.policy.normalizer.affine.get(name):
            mean, inverse = affine
            first[:-1] *= inverse[:, None]
            high = OBSERVATION_CLIP / inverse
        low = -high

        def think() -> Array:
            np.subtract(observation, mean, x)
            np.minimum(x, high, out=x)
            np.maximum(x, low, out=x)
            units: Array = inputs.dot(first)
            for matrix in others:
                units = np.tanh(units).dot(matrix)
            return units

        return think

    def _chooser(self, rollout: Rollout) -> Callable[[int, Array], Any]:
        """Samples step t's action, records it, and gives it as the env takes it."""
        actions, decoder = rollout.actions, self._envs.decoder

        def choose_any(t: int, output: Array) -> Any:
            actions[t] = sampled = self.policy.distribution(output[None], {}).sample(self._rng)
            return decoder.each(sampled)[0]

        if not decoder.plain_discrete:
            return choose_any
        noise = list(self._rng.gumbel(size=(len(actions), *self.policy.spaces.choices)))
        indices = actions.reshape(-1).data

        def choose_index(t: int, logits: Array) -> int:
            indices[t] = index = int((logits + noise[t]).argmax())
            return index

        return choose_index
