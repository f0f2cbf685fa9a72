"""Tells the learner what an A3C actor has done."""

import logging
import time

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.errors import NonFinite
from a3c.learning.losses import Stats
from a3c.policies.normalize import Normalizer, merge
from a3c.transport import protocol
from a3c.workers.acting.variants import AnyCollector
from a3c.workers.transport.actor_socket import ActorSocket

log = logging.getLogger(__name__)
REPORT_SECONDS = 0.5
NUMBERS_TO_MEASURE_AT_ONCE = 2000  # fewer take almost as long, since the calls cost more than the sums


class Reporter:
    """Sums up what an actor did, for the learner, which owns normaliser, metrics and checkpoints."""

    def __init__(self, collector: AnyCollector, normalizer: Normalizer, socket: ActorSocket) -> None:
        self._collector, self._normalizer, self._socket = collector, normalizer, socket
        self._progress = self._blank()
        self._unmeasured: list[Array] = []
        self._interval = self._due = 0.0

    def updated(self, rollout: Rollout, stats: Stats, lag: int) -> None:
        progress = self._progress
        self._unmeasured.append(self._normalizer.samples(rollout))
        if sum(samples.size for samples in self._unmeasured) >= NUMBERS_TO_MEASURE_AT_ONCE:
            self._measure()
        progress.stats = {name: progress.stats.get(name, 0.0) + value for name, value in stats.items()}
        progress.updates += 1
        if "task" in rollout.columns:
            task = int(rollout.tasks[0])
            progress.task_steps += [0] * (task + 1 - len(progress.task_steps))
            progress.task_steps[task] += rollout.steps
        progress.lag += max(lag, 0)  # a restarted learner sets the version back

    def dropped(self, error: NonFinite) -> None:
        log.error("%s; the update is dropped", error)
        self._progress.dropped += 1

    def send(self, *, now: bool) -> None:
        progress = self._progress
        if not (progress.updates or progress.dropped) or not (now or time.monotonic() >= self._due):
            return
        self._measure()
        episodes = self._collector.take_episodes()
        progress.episodes, progress.episode_count = protocol.latest_episodes(episodes)
        progress.lease = self._socket.published.lease
        self._socket.send(progress)
        self._progress = self._blank()
        # The first reports come quickly, because the normaliser starts from nothing.
        self._interval = min(2 * self._interval + 0.005, REPORT_SECONDS)
        self._due = time.monotonic() + self._interval

    def _measure(self) -> None:
        if self._unmeasured:
            moments = self._normalizer.measure_samples(np.concatenate(self._unmeasured))
            self._progress.moments, self._unmeasured = merge(self._progress.moments, moments), []

    def _blank(self) -> protocol.Progress:
        return protocol.Progress(0, self._socket.worker, np.zeros_like(self._normalizer.statistics))
