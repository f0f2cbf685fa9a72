"""PPO (Schulman et al. 2017): several epochs of clipped updates on each batch, while the actors go on."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import ActorCriticSettings
from a3c.config.fields import setting, settings_group


@settings_group
class SurrogateSettings:
    """PPO's objective, and when its entropy counts as collapsed."""

    objective: str = setting("clip", "the surrogate", choices=("clip", "adaptive-kl"), fixed=True)
    clip: float = setting(0.2, "range for the ratio", positive=True)
    value_clip: float | None = setting(None, "the same for the value", positive=True)
    collapse_below: float = setting(0.05, "entropy or sigma that counts as collapsed", low=0)
    collapse_updates: int = setting(3, "for this many updates in a row", low=1)


@dataclass(frozen=True, kw_only=True)
class PPOSettings(SurrogateSettings, ActorCriticSettings):
    """PPO's update."""

    epochs: int = setting(10, "passes over a batch", low=1, high=1000)
    minibatch: int = setting(128, "steps per gradient", low=1)
    target_kl: float | None = setting(0.03, "the update stops past this KL, or none", positive=True)
    on_collapse: str = setting("warn", "what to do when entropy collapses", choices=("warn", "stop"))


PPO = Algorithm(rule="a3c.learner.rules.ppo:AsyncPPO", settings=PPOSettings)
