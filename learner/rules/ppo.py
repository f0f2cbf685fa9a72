"""`PPOTrainer` on rollouts that may lag: it clips against the learner's policy, and weights out the rest."""

import dataclasses

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learner.rules import Rule
from a3c.learning.losses import Stats, evaluate_rollout, off_policy_estimates
from a3c.learning.optim import Optimizer
from a3c.learning.ppo import INITIAL_BETA, EntropyCollapse, PPOConfig, PPOTrainer
from a3c.policies.network_policy import NetworkPolicy


class AsyncPPO(Rule):
    def __init__(self, config: Config, policy: NetworkPolicy, optimizer: Optimizer) -> None:
        super().__init__(config, policy, optimizer)
        alike = vars(config).keys() & {field.name for field in dataclasses.fields(PPOConfig)}
        settings = {name: getattr(config, name) for name in alike - {"seed"}}
        own = PPOConfig(
            **settings, seed=config.seed or 0, vf_coef=config.value_weight, ent_coef=config.entropy
        )
        self.trainer = PPOTrainer(own, policy, optimizer)
        self.state["beta"] = np.array([INITIAL_BETA])

    def update(self, batch: Rollout, lr: float) -> tuple[Array, Stats]:
        evaluated = evaluate_rollout(self.policy, batch, self.config, gradient=False)
        targets, advantages, weights = off_policy_estimates(evaluated, self.config)
        log_probs, _, values, _ = evaluated.evaluation
        before = self.policy.network.parameters.copy()
        self.trainer.lr, self.trainer.beta = lr, float(self.state["beta"][0])
        samples = evaluated.observations, evaluated.actions, log_probs, values, advantages, targets
        try:
            stats, collapsed = (
                self.trainer.train_step(*samples, weights=weights, memory=evaluated.memory),
                False,
            )
        except EntropyCollapse as collapse:
            stats, collapsed = collapse.stats, True
        self.state["beta"][0] = self.trainer.beta
        report = dataclasses.asdict(stats)
        report |= {"gradient_steps": report.pop("updates"), "collapsed": float(collapsed)}
        return self.policy.network.parameters - before, report
