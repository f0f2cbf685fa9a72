"""Bodies of child processes that write to shared memory."""

import itertools

import numpy as np

from a3c.transport.protocol import Weights


def apply_gradient(_, shared, gradient, writer):
    shared.add(shared.optimizer().delta(gradient, lr=0.1), writer)


def publish_until_stopped(parent, published, size):
    for version in itertools.takewhile(lambda _: not parent.stopping, range(1, 10**6)):
        arrays = np.full(size.parameters, version), np.full(size.statistics, version)
        published.publish(Weights(1, version, *arrays, {"x" * (version % 30): version}))
