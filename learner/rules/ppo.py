"""`PPOTrainer` on rollouts that may lag: it clips against the learner's policy, and weights out the rest."""

import dataclasses

import numpy as np

from a3c.algorithms.ppo import PPOSettings
from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learner.rules import Rule
from a3c.learning.losses import Stats, evaluate_rollout, off_policy_estimates
from a3c.learning.optim import Optimizer
from a3c.learning.ppo import INITIAL_BETA, EntropyCollapse, PPOConfig, PPOTrainer
from a3c.policies.network_policy import NetworkPolicy


class AsyncPPO(Rule):
    """Runs a `PPOTrainer` on each batch, and reports whether the policy has stopped exploring."""

    settings: PPOSettings

    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        self.trainer = PPOTrainer(_trainer_config(config, self.settings), policy, optimizer)
        self.state["beta"] = np.array([INITIAL_BETA])

    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        evaluated = evaluate_rollout(self.policy, batch, self.config, gradient=False)
        targets, advantages, weights = off_policy_estimates(evaluated, self.settings)
        log_probs, _, values, _ = evaluated.evaluation
        before = self.policy.network.parameters.copy()
        self.trainer.lr, self.trainer.beta = lr, float(self.state["beta"][0])
        samples = evaluated.prepared, evaluated.actions, log_probs, values, advantages, targets
        try:
            stats = self.trainer.train_step(*samples, weights=weights, memory=evaluated.memory)
            collapsed = False
        except EntropyCollapse as collapse:
            stats, collapsed = collapse.stats, True
        self.state["beta"][0] = self.trainer.beta
        report = dataclasses.asdict(stats)
        report |= {"gradient_steps": report.pop("updates"), "collapsed": float(collapsed)}
        return self.policy.network.parameters - before, report


def _trainer_config(config: Config, settings: PPOSettings) -> PPOConfig:
    return PPOConfig(
        objective=settings.objective,
        clip=settings.clip,
        value_clip=settings.value_clip,
        collapse_below=settings.collapse_below,
        collapse_updates=settings.collapse_updates,
        epochs=settings.epochs,
        minibatch=settings.minibatch,
        target_kl=settings.target_kl,
        vf_coef=settings.value_weight,
        ent_coef=settings.entropy,
        gae_lambda=settings.gae_lambda,
        lr=config.lr,
        gamma=config.gamma,
        max_grad_norm=config.max_grad_norm,
        seed=config.seed or 0,
    )
