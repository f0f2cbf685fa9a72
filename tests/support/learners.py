"""A `Learner` that is no rule: it keeps each batch for two updates, and tells actors how many it had."""

import numpy as np

import a3c
from a3c.learner.interface import Learner, LearnerState, Update


class Twice(Learner):
    def __init__(self, config, policy, optimizer):
        self.policy, self.batches, self.owed = policy, 0, 0
        self.batch_steps = config.batch

    def wants_data(self):
        return not self.owed

    def observe(self, batch):
        self.batches, self.owed = self.batches + 1, 2

    def ready(self):
        return self.owed > 0

    def next_update(self, steps, seconds):
        self.owed -= 1
        delta, moments = np.ones(self.policy.layout.size), np.zeros_like(self.policy.normalizer.statistics)
        return lambda: Update(delta, {"batches": self.batches}, moments)

    def state(self):
        return LearnerState(np.zeros(1), {"batches": np.array([self.batches])})

    def restore(self, state, directory):
        self.batches = int(state.arrays["batches"][0]) if state else 0

    def actor_values(self):
        return {"batches": float(self.batches)}


TWICE = a3c.Algorithm(rule=Twice)
