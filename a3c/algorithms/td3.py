"""TD3 (Fujimoto et al. 2018): continuous actions from a replay, by a deterministic policy."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import refuse_recurrent
from a3c.config.fields import setting
from a3c.config.replay import ON_POLICY_ONLY, REPLAY_DEFAULTS, CriticSettings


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
    unused=ON_POLICY_ONLY,
    check=refuse_recurrent,
)
