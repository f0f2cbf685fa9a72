"""A3C (Mnih et al. 2016): each actor learns from its own rollouts, and adds to shared weights without a lock.

That update is `A3CActor.step` in workers/acting/a3c_update.py.
"""

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import SINGLE_STEP_DEFAULTS, ActorCriticSettings
from a3c.config.common import CommonSettings


def check(config: CommonSettings) -> None:
    if config.sync:
        raise ValueError("--algo a3c does not support --sync; its synchronous form is --algo a2c")
    if config.device == "cuda":
        raise ValueError("--algo a3c does not support --device cuda: its actors learn, on the CPU")


A3C = Algorithm(
    actor="hogwild",
    rule="a3c.learner.rules.impala:Impala",  # for remote workers, which cannot reach the shared memory
    settings=ActorCriticSettings,
    defaults=SINGLE_STEP_DEFAULTS | {"lr": 2e-3},
    check=check,
)
