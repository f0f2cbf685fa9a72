"""One update of an algorithm, by the learner's own `Model`."""

import dataclasses
import tempfile
from pathlib import Path

from a3c.learner.model import Model
from support.parts import collecting


def first_updates(env, devices, **settings):
    """For each device: its model, and the update that it makes from the same weights and batch."""
    with collecting(env, **settings) as (config, collector, _):
        batch, policy = collector.collect(), collector.policy
    for device in devices:
        model = Model(dataclasses.replace(config, device=device), policy.spaces)
        with tempfile.TemporaryDirectory() as folder:
            model.start(None, Path(folder), weights_only=False)
            model.live.parameters[:] = policy.network.parameters
            for _ in range(2):  # a replay's first batch is its warm-up
                model.learner.observe(batch)
            yield model, model.compute(model.learner.next_update(batch.steps, 0.0))
