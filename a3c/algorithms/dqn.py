"""DQN (Mnih et al. 2015): discrete actions from a replay, by learning what each is worth."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import refuse_recurrent
from a3c.config.fields import setting
from a3c.config.replay import ON_POLICY_ONLY, REPLAY_DEFAULTS, ReplaySettings


@dataclass(frozen=True, kw_only=True)
class DQNSettings(ReplaySettings):
    """DQN's exploration, and its averaged policy."""

    exploration: float = setting(0.25, "the highest of the actors' chances of a random action", low=0, high=1)
    average_over: int = setting(300, "updates over which the acting weights are averaged", low=1)
    value_loss: str = setting("quantile", "squared learns only the mean", choices=("quantile", "squared"))


DQN = Algorithm(
    rule="a3c.learner.rules.dqn:Dqn",
    head="q",
    settings=DQNSettings,
    defaults=REPLAY_DEFAULTS | {"lr": 1e-3, "hidden": (128, 128), "tau": 0.03},
    unused=ON_POLICY_ONLY,
    check=refuse_recurrent,
)
