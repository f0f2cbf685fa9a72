"""ACKTR (Wu et al. 2017): TRPO's natural gradient, made cheap by factoring the Fisher matrix per layer."""

from a3c.algorithms import Algorithm
from a3c.algorithms.shared import refuse_recurrent
from a3c.algorithms.trpo import NaturalSettings

ACKTR = Algorithm(
    rule="a3c.learner.rules.acktr:Acktr",
    settings=NaturalSettings,
    defaults={"lr": 1e-3, "target_kl": 0.003},
    check=refuse_recurrent,
)
