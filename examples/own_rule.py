"""A rule of your own in the learner: advantage-weighted regression (Peng et al. 2019).

cd examples && a3c train --env CartPole-v1 --algo own_rule:WeightedRegression --batch 256 --lr 3e-3
"""

import numpy as np

import a3c


class WeightedRegression(a3c.Rule):
    def update(self, batch: a3c.Rollout, lr: float) -> tuple[np.ndarray, dict[str, float]]:
        seen = a3c.replay(self.policy, batch, self.config)
        advantages = a3c.returns.gae(*seen.transitions, lam=self.config.gae_lambda).ravel()
        log_probs, entropies, _, backward = seen.evaluation
        mean = seen.valid / batch.steps

        # Imitate every action, and the better ones more. The critic's error is minus the advantage.
        weights = mean * np.exp(np.minimum(advantages / (advantages.std() + 1e-8), 3))
        gradient = backward(log_probs=-weights, values=-mean * advantages)
        stats = {
            "policy_loss": -weights @ log_probs,
            "value_loss": mean @ advantages**2,
            "entropy": mean @ entropies,
        }
        return self.optimizer.delta(gradient, lr, self.config.max_grad_norm), stats
