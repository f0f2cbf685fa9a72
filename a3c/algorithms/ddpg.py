"""DDPG (Lillicrap et al. 2016): TD3 without its second critic, its target noise and its delayed policy."""

import dataclasses

from a3c.algorithms.td3 import TD3

DDPG = dataclasses.replace(
    TD3, defaults={**TD3.defaults, "critics": 1, "target_noise": 0.0, "actor_every": 1, "tau": 0.02}
)
