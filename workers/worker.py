"""Puts one worker together from its parts, and runs it."""

import functools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zmq

from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.journal.file import journal_path
from a3c.journal.outbox import Outbox
from a3c.multiagent.choosing import ActorPolicy, actor_policy
from a3c.transport.shared_memory import PublishedWeights, SharedModel
from a3c.workers import linux
from a3c.workers.acting.a3c_update import A3CActor
from a3c.workers.acting.collector import Collector
from a3c.workers.acting.collectors import collector_for
from a3c.workers.acting.sending_actor import SendingActor
from a3c.workers.acting.variants import AnyCollector, VariantCollector
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.instance import seed_globals
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.transport.actor_socket import ActorSocket
from a3c.workers.vitals import Phase, Vitals

LAST_MESSAGE_SECONDS = 0.02  # for it to leave, as closing the socket drops what has not
NICENESS = 5  # when actors outnumber cores, the learner and the supervisor still get theirs


@dataclass(frozen=True)
class WorkerSpec:
    """What the workers of one host have in common."""

    setup: EnvSetup
    spaces: Spaces
    endpoint: str
    published: PublishedWeights
    journals: Path  # the folder for what must outlive a worker
    seed_offset: int  # differs between hosts and between resumes, so that none repeats another's randomness
    shared: SharedModel | None = None  # under A3C, on the learner's host
    remote: bool = False


@dataclass(frozen=True)
class TaughtA3CActor:
    """Sends its rollouts until the learner has finished imitating and warming up, and then learns itself."""

    policy: ActorPolicy
    sender: SendingActor
    own: A3CActor

    def step(self, *, wait: bool = True) -> None:
        actor = self.own if self.policy.head.actor_values.get("taught") else self.sender
        actor.step(wait=wait)


@contextmanager
def open_worker(
    worker_spec: WorkerSpec, index: int, restarts: int, vitals: Vitals, context: zmq.SyncContext
) -> Iterator[SendingActor | A3CActor | TaughtA3CActor]:
    config = worker_spec.setup.config
    vitals.enter(Phase.STARTING)
    rng = np.random.default_rng(
        np.random.SeedSequence(config.seed, spawn_key=(index, restarts, worker_spec.seed_offset))
    )
    policy = actor_policy(config, worker_spec.spaces)
    policy.head.actor_index = index
    seed_globals(rng)
    open_collector = functools.partial(_open_collector, worker_spec, index, policy, rng, vitals)
    with ExitStack() as stack:
        endpoint, published = worker_spec.endpoint, worker_spec.published
        outbox = Outbox(worker_spec.journals, index)
        socket = ActorSocket(context, endpoint, index, published, outbox, compress=worker_spec.remote)
        stack.callback(socket.close)
        collector: AnyCollector
        if config.has_variants:
            collector = stack.enter_context(closing(VariantCollector(config, policy, vitals, open_collector)))
        else:
            collector = stack.enter_context(open_collector(0, 0))
        if worker_spec.shared and config.is_taught:
            own = A3CActor(config, collector, socket, worker_spec.shared)
            yield TaughtA3CActor(policy, SendingActor(config, collector, socket), own)
        elif worker_spec.shared:
            yield A3CActor(config, collector, socket, worker_spec.shared)
        else:
            yield SendingActor(config, collector, socket)


@contextmanager
def _open_collector(
    worker_spec: WorkerSpec,
    index: int,
    policy: ActorPolicy,
    rng: np.random.Generator,
    vitals: Vitals,
    stage: int,
    task: int,
) -> Iterator[Collector]:
    config = worker_spec.setup.config
    first_env = (index * max(1, len(config.tasks)) + task) * config.envs_per_worker
    with open_envs(
        worker_spec.setup.variant(stage, task), config.envs_per_worker, first_env, rng, vitals
    ) as envs:
        if difference := envs.spaces.difference(worker_spec.spaces, any_version=config.has_variants):
            raise UsageError(f"worker {index} has another env than the run: {difference}")
        yield collector_for(
            config, policy, envs, rng, vitals, journal_path(worker_spec.journals, index, task)
        )


def run_worker(worker_spec: WorkerSpec, index: int, restarts: int, vitals: Vitals) -> None:
    """The body of a worker process."""
    if worker_spec.setup.config.envs_per_worker > 1:
        os.nice(NICENESS)
        linux.request_time_slice(0.05)  # to finish a rollout with warm caches and fresh weights
    else:
        linux.request_time_slice(0.0005)  # a lone env mostly waits, and its actor must answer at once
    context = zmq.Context()  # never terminated: that would wait for ever on a socket that a stop left open
    with open_worker(worker_spec, index, restarts, vitals, context) as worker:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        while not (vitals.stopping or vitals.is_rebuilding):
            worker.step()
        if vitals.is_rebuilding:
            time.sleep(LAST_MESSAGE_SECONDS)
