"""IMPALA (Espeholt et al. 2018): actors send rollouts, and a learner takes one step per batch.

The policy has changed by the time that a rollout arrives. V-trace (a3c/learning/vtrace.py) corrects for that.
"""

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import SINGLE_STEP_DEFAULTS, ActorCriticSettings

IMPALA = Algorithm(
    rule="a3c.learner.rules.impala:Impala",
    distributed_rule="a3c.learner.distributed:ShardedImpala",
    settings=ActorCriticSettings,
    defaults=SINGLE_STEP_DEFAULTS | {"lr": 3e-3, "rollout": 16, "batch": 64, "credits": 2},
)
