"""Chooses the collector that suits a worker's envs."""

from pathlib import Path

import numpy as np

from a3c.config.settings import Config
from a3c.multiagent.choosing import ActorPolicy
from a3c.policies.folded import can_fold
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.acting.collector import Collector
from a3c.workers.acting.hindsight import HindsightCollector
from a3c.workers.acting.lone_env import LoneEnvCollector
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.envs.adapters.goal import GoalAdapter
from a3c.workers.envs.adapters.plain import PlainAdapter
from a3c.workers.vitals import Vitals


def collector_for(
    config: Config,
    policy: ActorPolicy,
    envs: EnvAdapter,
    rng: np.random.Generator,
    vitals: Vitals,
    journal: Path | None = None,
) -> Collector:
    if not isinstance(policy, NetworkPolicy):
        return Collector(config, policy, envs, rng, vitals, journal)
    if isinstance(envs, GoalAdapter):
        return HindsightCollector(config, policy, envs, rng, vitals, journal)
    is_lone = isinstance(envs, PlainAdapter) and envs.count == 1
    if is_lone and not (config.life_loss or config.teacher) and can_fold(policy):
        return LoneEnvCollector(config, policy, envs, rng, vitals, journal)
    return Collector(config, policy, envs, rng, vitals, journal)
