"""Asynchronous A3C, IMPALA and PPO for Gymnasium.

The public API is `__all__`, `a3c.returns` and the command line. Names load on first use, so that importing
a3c costs nothing.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from a3c import returns
    from a3c.algorithms import Algorithm
    from a3c.config.fields import setting
    from a3c.config.settings import Config
    from a3c.data.rollout import Rollout
    from a3c.errors import RunFailed, UnsupportedOperation, UsageError
    from a3c.launch.api import Run, resume, train
    from a3c.launch.loading import load
    from a3c.learner.rules import Rule
    from a3c.learning.losses import replay
    from a3c.learning.optim import Adam, RMSProp
    from a3c.learning.ppo import EntropyCollapse, PPOConfig, PPOTrainer, TrainingStats
    from a3c.policies.agent import Agent
    from a3c.policies.distributions import Categorical, Gaussian
    from a3c.policies.interface import Evaluation, Policy, soft_update
    from a3c.policies.network_policy import LinearGaussianPolicy, LinearSoftmaxPolicy, NetworkPolicy
    from a3c.workers.envs.setup import EnvContext
    from a3c.workers.envs.sources.fmu import FmuEnv
    from a3c.workers.envs.sources.program import ProgramEnv

__version__ = "0.2.0"
__all__ = [
    "Adam", "Agent", "Algorithm", "Categorical", "Config", "EntropyCollapse", "EnvContext", "Evaluation",
    "FmuEnv", "Gaussian", "LinearGaussianPolicy", "LinearSoftmaxPolicy", "NetworkPolicy", "PPOConfig",
    "PPOTrainer", "Policy", "ProgramEnv", "RMSProp", "Rollout", "Rule", "Run", "RunFailed", "TrainingStats",
    "UnsupportedOperation", "UsageError", "load", "replay", "resume", "returns", "setting", "soft_update",
    "train",
]  # fmt: skip

_HOMES = {
    "algorithms": ("Algorithm",),
    "config.fields": ("setting",),
    "policies.agent": ("Agent",),
    "config.settings": ("Config",),
    "policies.distributions": ("Categorical", "Gaussian"),
    "workers.envs.setup": ("EnvContext",),
    "workers.envs.sources.fmu": ("FmuEnv",),
    "workers.envs.sources.program": ("ProgramEnv",),
    "errors": ("RunFailed", "UnsupportedOperation", "UsageError"),
    "launch.api": ("Run", "resume", "train"),
    "launch.loading": ("load",),
    "learner.rules": ("Rule",),
    "learning.losses": ("replay",),
    "learning.optim": ("Adam", "RMSProp"),
    "policies.interface": ("Evaluation", "Policy", "soft_update"),
    "policies.network_policy": ("LinearGaussianPolicy", "LinearSoftmaxPolicy", "NetworkPolicy"),
    "learning.ppo": ("EntropyCollapse", "PPOConfig", "PPOTrainer", "TrainingStats"),
    "data.rollout": ("Rollout",),
}


def __getattr__(name: str) -> Any:
    if name == "returns":
        return importlib.import_module("a3c.returns")
    clone = Path(__file__).parents[1]
    if (clone / "setup.cfg").exists() and str(clone) not in __path__:
        __path__.append(str(clone))  # run from a clone's root, this folder shadows the installed package
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"a3c.{home}"), name)
    raise AttributeError(f"module 'a3c' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
