"""Each kind of env behind one interface. An adapter steps all of a worker's envs at once."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.envs.adapters.goal import GoalAdapter
from a3c.workers.envs.adapters.plain import PlainAdapter
from a3c.workers.envs.adapters.vector import VectorAdapter
from a3c.workers.envs.recovery import EnvPool
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Vitals


@contextmanager
def open_envs(
    setup: EnvSetup, count: int, first: int, rng: np.random.Generator, vitals: Vitals
) -> Iterator[EnvAdapter]:
    """`count` envs, numbered from `first`. Every one that was built gets closed."""
    with closing(EnvPool(setup, first, rng, vitals)) as pool:
        pool.build(count)
        yield _adapter_for(pool)


def _adapter_for(pool: EnvPool) -> EnvAdapter:
    if pool.setup.config.hindsight and pool.setup.role == "training":
        return GoalAdapter(pool)
    return VectorAdapter(pool) if pool.instances[0].vectorized else PlainAdapter(pool)
