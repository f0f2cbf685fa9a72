"""Rules that misbehave."""

import os
import time
from pathlib import Path

import numpy as np

import a3c
from a3c.learner.rules.impala import Impala
from support.faulty import triggered


class Slow(Impala):
    def update(self, batch, lr):
        time.sleep(0.1)
        return super().update(batch, lr)


class Hangs(Slow):
    """Once, when the file `hang-update` appears. Being slow, it runs in the learner's second thread."""

    def update(self, batch, lr):
        if triggered("hang-update"):
            time.sleep(3600)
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


class OnASlowDisk(Impala):
    """In the learner's process, a flush to the disk lasts for as long as the file `slow-disk` exists."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        flush = os.fsync

        def slow_flush(descriptor):
            while Path("slow-disk").exists():
                Path("saving").touch()
                time.sleep(0.05)
            flush(descriptor)

        os.fsync = slow_flush


class Tallying(a3c.Rule):
    def update(self, batch, lr):
        self.state["steps"] = self.state.get("steps", np.zeros(1)) + batch.steps
        return np.zeros(self.policy.layout.size, np.float32), {}
