"""SAC (Haarnoja et al. 2018): continuous actions from a replay, by a policy that learns how to explore."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import refuse_recurrent
from a3c.config.fields import setting
from a3c.config.replay import ON_POLICY_ONLY, REPLAY_DEFAULTS, CriticSettings


@dataclass(frozen=True, kw_only=True)
class SACSettings(CriticSettings):
    """SAC's entropy."""

    target_entropy: float = setting(-0.5, "per action dimension; higher explores more", high=0.69)


SAC = Algorithm(
    rule="a3c.learner.rules.sac:Sac",
    head="squashed",
    settings=SACSettings,
    defaults=REPLAY_DEFAULTS | {"min_replay_ratio": 0.75},
    unused=ON_POLICY_ONLY,
    check=refuse_recurrent,
)
