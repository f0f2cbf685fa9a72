"""`--algo auto` stands in for an algorithm until the env has been measured. choice.py has its rules."""

from dataclasses import dataclass

from a3c.algorithms import Algorithm
from a3c.algorithms.dqn import DQNSettings
from a3c.algorithms.ppo import PPOSettings
from a3c.algorithms.sac import SACSettings
from a3c.algorithms.td3 import TD3Settings


@dataclass(frozen=True, kw_only=True)
class AutoSettings(DQNSettings, SACSettings, TD3Settings, PPOSettings):
    """Those of every algorithm that it chooses among, so that a mistake is found before any env starts."""


AUTO = Algorithm(rule="", settings=AutoSettings, is_chosen_later=True)
