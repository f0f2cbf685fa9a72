"""TD3 (Fujimoto et al. 2018): continuous actions from a replay, by a deterministic policy."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import REPLAY_DEFAULTS, CriticSettings, refuse_recurrent
from a3c.config.fields import setting


@dataclass(frozen=True, kw_only=True)
class TD3Settings(CriticSettings):
    """TD3's noise and critics."""

    action_noise: float = setting(0.1, "in acting, in half-widths of the action range", low=0)
    target_noise: float = setting(0.2, "the same on the next action in a target", low=0)
    critics: int = setting(2, "how many", low=1, high=16, fixed=True)


TD3 = Algorithm(
    rule="a3c.learner.rules.td3:Td3",
    head="deterministic",
    settings=TD3Settings,
    defaults=REPLAY_DEFAULTS,
    check=refuse_recurrent,
)
