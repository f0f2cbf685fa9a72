"""Refuses a batch that the machine cannot hold, before hours go into gathering it."""

import os

from a3c.config.lookup import find_algorithm
from a3c.errors import UsageError
from a3c.learner.model import Model

COPIES = 2  # the rollouts, and the batch that they are joined into


def check_batch_fits(model: Model) -> None:
    config = model.config
    if config.sync or find_algorithm(config.algo).actors_learn:  # neither gathers by --batch
        return
    steps = model.learner.batch_steps
    if config.steps:
        steps = min(steps, config.steps)
    needed = COPIES * steps * model.spaces.step_bytes
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise UsageError(
            f"a batch of {steps:,} steps needs {needed / 1e9:,.1f} GB, "
            f"but this machine has {memory / 1e9:,.1f} GB; lower --batch"
        )
