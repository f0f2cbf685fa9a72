"""Puts one worker together from its parts, and runs it."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
import zmq

from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.policies.network_policy import NetworkPolicy
from a3c.transport.shared_memory import LiveModel, Published
from a3c.workers import linux
from a3c.workers.acting.a3c_actor import Hogwild
from a3c.workers.acting.sending_actor import Actor
from a3c.workers.acting.solo import collector_for
from a3c.workers.envs.adapters import open_simulators
from a3c.workers.envs.instance import Site, seed_globals
from a3c.workers.transport.actor_socket import Uplink
from a3c.workers.vitals import Phase, Vitals

NICENESS = 5  # when actors outnumber cores, the learner and the supervisor still get theirs


@dataclass(frozen=True)
class Assignment:
    """What the workers of one host have in common."""

    site: Site
    spaces: Spaces
    endpoint: str
    published: Published
    stream: int  # differs between hosts and between resumes, so that none repeats another's randomness
    shared: LiveModel | None = None  # under A3C, on the learner's host
    remote: bool = False


@contextmanager
def open_worker(
    assignment: Assignment, index: int, restarts: int, vitals: Vitals, context: zmq.SyncContext
) -> Iterator[Actor | Hogwild]:
    site, config = assignment.site, assignment.site.config
    vitals.enter(Phase.STARTING)
    rng = np.random.default_rng(
        np.random.SeedSequence(config.seed, spawn_key=(index, restarts, assignment.stream))
    )
    policy = NetworkPolicy(config, assignment.spaces)
    seed_globals(rng)
    with (
        closing(Uplink(context, assignment.endpoint, index, assignment.published)) as uplink,
        open_simulators(
            site, config.envs_per_worker, index * config.envs_per_worker, rng, vitals
        ) as simulators,
    ):
        if difference := simulators.spaces.difference(assignment.spaces):
            raise UsageError(f"worker {index} has another env than the run: {difference}")
        collector = collector_for(config, policy, simulators, rng, vitals)
        if assignment.shared:
            yield Hogwild(config, collector, uplink, assignment.shared)
        else:
            yield Actor(config, collector, uplink, remote=assignment.remote)


def run_worker(assignment: Assignment, index: int, restarts: int, vitals: Vitals) -> None:
    """The body of a worker process."""
    if assignment.site.config.envs_per_worker > 1:
        os.nice(NICENESS)
        linux.request_time_slice(0.05)  # to finish a rollout with warm caches and fresh weights
    else:
        linux.request_time_slice(0.0005)  # a lone env mostly waits, and its actor must answer at once
    context = zmq.Context()  # never terminated: that would wait for ever on a socket that a stop left open
    with open_worker(assignment, index, restarts, vitals, context) as worker:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        while not vitals.stopping:
            worker.step()
