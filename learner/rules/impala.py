"""IMPALA (Espeholt et al. 2018): one actor-critic step per batch, corrected for lag by V-trace."""

from a3c.algorithms.shared import ActorCriticSettings
from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.learner.rules import Rule
from a3c.learning.losses import Stats, actor_critic_gradient, evaluate_rollout
from a3c.learning.vtrace import vtrace


class Impala(Rule):
    """One optimiser step on the actor-critic loss, with V-trace's targets and advantages."""

    settings: ActorCriticSettings

    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        gradient, stats = self.gradient(batch)
        return self.optimizer.delta(gradient, lr, self.config.max_grad_norm), stats

    def gradient(self, batch: Rollout) -> tuple[Array, Stats]:
        settings = self.settings
        evaluated = evaluate_rollout(self.policy, batch, self.config)
        targets, advantages = vtrace(
            evaluated.log_rhos,
            *evaluated.transitions,
            rho_bar=settings.rho_bar,
            c_bar=settings.c_bar,
            pg_rho_bar=settings.rho_bar,
            lam=settings.gae_lambda,
        )
        return actor_critic_gradient(evaluated, targets, advantages, settings)
