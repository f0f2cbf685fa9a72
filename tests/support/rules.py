"""Rules that misbehave."""

import time

import numpy as np

from a3c.learner.rules.impala import Impala


class Slow(Impala):
    def update(self, batch, lr):
        time.sleep(0.1)
        return super().update(batch, lr)


class SometimesNan(Impala):
    calls = 0

    def gradient(self, batch):
        self.calls += 1
        gradient, stats = super().gradient(batch)
        return gradient * (np.nan if self.calls % 3 == 0 else 1), stats


class Boastful(Impala):
    def update(self, batch, lr):
        return super().update(batch, lr)[0], {"steps": 3, "return_mean": 999}


class AlwaysNan(Impala):
    def update(self, batch, lr):
        return np.full(self.policy.layout.size, np.nan), {}
