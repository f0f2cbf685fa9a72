"""The parts of a worker, put together in the test's own process."""

import contextlib
from pathlib import Path

import numpy as np

from a3c.config.settings import Config
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.acting.collectors import collector_for
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Vitals


@contextlib.contextmanager
def collecting(env, journal=None, **settings):
    """Gives the config, a collector whose policy is far from uniform, and its simulators."""
    config = Config(env=env, seed=0, **{"rollout": 8, "envs_per_worker": 2} | settings)
    rng, vitals = np.random.default_rng(0), Vitals()
    with open_envs(EnvSetup(config, Path.cwd()), config.envs_per_worker, 0, rng, vitals) as envs:
        policy = shaken(NetworkPolicy(config, envs.spaces))
        yield config, collector_for(config, policy, envs, rng, vitals, journal), envs


def shaken(policy, scale=0.1, seed=1):
    policy.add(scale * np.random.default_rng(seed).standard_normal(policy.layout.size))
    return policy


def collect(env, **settings):
    with collecting(env, **settings) as (config, collector, _):
        return config, collector.policy, collector.collect()
