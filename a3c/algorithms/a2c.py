"""A2C, the synchronous form of A3C: each update takes one fresh rollout from every worker."""

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import ActorCriticSettings
from a3c.config.common import CommonSettings


def check(config: CommonSettings) -> None:
    if not config.sync:
        raise ValueError("--algo a2c is always synchronous; without --sync it is impala")


A2C = Algorithm(
    rule="a3c.learner.rules.impala:Impala",  # on fresh rollouts, V-trace is the plain actor-critic update
    settings=ActorCriticSettings,
    defaults={"optimizer": "rmsprop", "lr": 2e-3, "rollout": 16, "sync": True},
    check=check,
)
