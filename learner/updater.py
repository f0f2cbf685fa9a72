"""Runs one update at a time. A long one goes to a thread, so that hosts are still heard and batches built."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from a3c.errors import NonFinite
from a3c.learner.interface import Job, Update
from a3c.learner.model import Model

INLINE_SECONDS = 0.02  # under this, passing the GIL back and forth costs more than the overlap gains


class UpdateResult(NamedTuple):
    """How a job ended, and how long it took."""

    outcome: Update | NonFinite | None  # None where it had nothing to learn from
    seconds: float


class Updater:
    """Starts a job, and hands back its result once it has one. `wake` is called when a thread finishes."""

    def __init__(self, model: Model, wake: Callable[[], None]) -> None:
        self._model, self._wake = model, wake
        self._thread = ThreadPoolExecutor(1, "update")
        self._running: Future[UpdateResult] | None = None
        self._last_seconds = float("inf")

    @property
    def busy(self) -> bool:
        return self._running is not None

    def start(self, job: Job) -> None:
        if self._model.config.serial or self._last_seconds < INLINE_SECONDS:
            self._running = Future()
            self._running.set_result(self._compute(job))
        else:
            self._running = self._thread.submit(self._compute, job)
            self._running.add_done_callback(lambda _: self._wake())

    def finished(self, *, wait: bool = False) -> UpdateResult | None:
        if self._running is None or not (wait or self._running.done()):
            return None
        running, self._running = self._running, None
        self._last_seconds = running.result().seconds
        return running.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _compute(self, job: Job) -> UpdateResult:
        began = time.monotonic()
        try:
            return UpdateResult(self._model.compute(job), time.monotonic() - began)
        except NonFinite as error:
            return UpdateResult(error, time.monotonic() - began)
