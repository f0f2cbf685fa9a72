"""Algorithms as users declare them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import a3c


@dataclass
class Settings:
    """Every type that a setting can have. `epochs` and `clip` are also names of PPO's settings."""

    warmth: float = a3c.setting(1.0, "how warm, in % of boiling", positive=True)
    style: str = a3c.setting("Plain", "its manner", choices=("Plain", "very_bold"))
    critic: tuple[int, ...] = a3c.setting((8, 8), "widths", fixed=True)
    limit: int | None = None
    epochs: int = 3
    clip: bool = True

    def __post_init__(self):
        if self.limit is not None and self.limit < self.epochs:
            raise ValueError("limit must be at least epochs")


class Reporter(a3c.Rule):
    """Learns nothing, and shows in the metrics which settings it has."""

    def update(self, batch, lr):
        own = self.settings
        stats = {"warmth": own.warmth, "bold": own.style == "very_bold", "critic": sum(own.critic)}
        stats |= {"limit": own.limit or 0, "epochs": own.epochs, "config_epochs": self.config.epochs}
        return np.zeros(self.policy.layout.size), stats | {"clip": own.clip}


def check(config):
    if config.recurrent != "none":
        raise ValueError("it has no use for memory")


OWN = a3c.Algorithm(rule=Reporter, settings=Settings, defaults={"batch": 32, "warmth": 2.0}, check=check)
