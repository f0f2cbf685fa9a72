"""TRPO (Schulman et al. 2015): one natural-gradient step per batch, with a hard bound on its KL."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import ActorCriticSettings, refuse_recurrent
from a3c.config.fields import setting


@dataclass(frozen=True, kw_only=True)
class NaturalSettings(ActorCriticSettings):
    """The natural gradient of TRPO and ACKTR."""

    target_kl: float = setting(0.01, "the KL that each step aims for", positive=True)
    damping: float = setting(0.01, "added to the Fisher matrix", positive=True)
    epochs: int = setting(5, "the critic's passes over a batch", low=1, high=1000)
    minibatch: int = setting(128, "steps per gradient of the critic", low=1)


TRPO = Algorithm(
    rule="a3c.learner.rules.trpo:Trpo",
    settings=NaturalSettings,
    defaults={"lr": 1e-3, "batch": 1024, "damping": 0.1},
    check=refuse_recurrent,
)
