"""An algorithm with a setting of its own: like the cross-entropy method, it imitates its best actions.

cd examples && a3c train --env CartPole-v1 --algo own_algorithm:ELITE --elite-share 0.3
"""

from dataclasses import dataclass

import numpy as np

import a3c


@dataclass(frozen=True)
class Settings:
    """Each field becomes a flag, a key of config files and a keyword of `a3c.train`."""

    elite_share: float = a3c.setting(0.25, "the share of a batch that is imitated", positive=True, high=1)


class ImitateElite(a3c.Rule):
    """Makes the actions with the highest advantages likelier, and fits the critic to all of them."""

    settings: Settings

    def update(self, batch: a3c.Rollout, lr: float) -> tuple[np.ndarray, dict[str, float]]:
        evaluated = a3c.replay(self.policy, batch, self.config)
        advantages = a3c.returns.gae(*evaluated.transitions, lam=0.95).ravel()
        threshold = np.quantile(advantages[evaluated.valid], 1 - self.settings.elite_share)
        elite = evaluated.valid & (advantages >= threshold)

        # Coefficients of the loss: minus the mean log-probability of the elite, and half the squared error.
        gradient = evaluated.evaluation.backward(
            log_probs=-1 * elite / elite.sum(), values=-advantages * evaluated.valid / batch.steps
        )
        stats = {"entropy": evaluated.evaluation.entropies.mean(), "elite_share": elite.sum() / batch.steps}
        return self.optimizer.delta(gradient, lr, self.config.max_grad_norm), stats


ELITE = a3c.Algorithm(rule=ImitateElite, settings=Settings, defaults={"batch": 256, "lr": 3e-3})
