"""A collector for the commonest worker, which has one env. Between steps it does only what cannot wait."""

from time import monotonic

from a3c.policies.folded import FoldedPolicy
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.acting.collector import Collector
from a3c.workers.envs.adapters.plain import PlainAdapter
from a3c.workers.vitals import Phase


class LoneEnvCollector(Collector):
    """Gives the same rollouts as `Collector`, in fewer calls: see `FoldedPolicy` for why that matters."""

    policy: NetworkPolicy
    _envs: PlainAdapter
    _folded_from = (b"", b"")

    def _folded_policy(self) -> FoldedPolicy:
        """Comparing the weights costs far less than folding them, and they last for several rollouts."""
        current = self.policy.network.parameters.tobytes(), self.policy.normalizer.statistics.tobytes()
        if current != self._folded_from:
            self._folded, self._folded_from = FoldedPolicy(self.policy, self._config.rollout), current
        return self._folded

    def _play(self, deadline: float) -> None:
        journal, header, rng = self._journal, self._journal.header, self._rng
        [(name, array)] = journal.step.observations.items()
        row, seen = array[0, ...], journal.observations[name][:, 0]
        outputs, actions = journal.outputs[:, 0], journal.actions[:, 0]
        rewards = journal.rewards.data.cast("B").cast("f")  # quicker than the array for one number
        act, step_env = self._folded_policy().act, self._envs.step_alone
        inference_seconds, began = 0.0, monotonic()
        self.vitals.enter(Phase.SIMULATOR)
        for t in range(header.length, self._config.rollout):
            seen[t] = row
            action, outputs[t] = act(row, rng)
            actions[t] = action
            inference_seconds += monotonic() - began
            header.acted = t + 1
            if (reward := step_env(action, row)) is None:
                journal.finish_step(has_ends=True)
                if self._envs.is_spent:
                    break
            else:
                rewards[t] = reward
                header.length = t + 1
            if (began := monotonic()) > deadline:
                break
        self.vitals.enter(Phase.INFERENCE)
        self.vitals.move(inference_seconds, Phase.SIMULATOR, Phase.INFERENCE)
