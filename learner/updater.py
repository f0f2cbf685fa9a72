"""Runs one update at a time. A long one goes to a thread, so that hosts are still heard and batches built."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from a3c.errors import NonFinite
from a3c.learner.intake.batchers import Batch
from a3c.learner.model import Model, Update

INLINE_SECONDS = 0.02  # under this, passing the GIL back and forth costs more than the overlap gains


class UpdateResult(NamedTuple):
    batch: Batch
    result: Update | NonFinite | None  # None where the batch held no valid step
    seconds: float


class Updater:
    def __init__(self, model: Model, wake: Callable[[], None]) -> None:
        self._model, self._wake = model, wake
        self._thread = ThreadPoolExecutor(1, "update")
        self._running: Future[UpdateResult] | None = None
        self._last_seconds = float("inf")

    @property
    def busy(self) -> bool:
        return self._running is not None

    def start(self, batch: Batch, lr: float) -> None:
        if self._model.config.serial or self._last_seconds < INLINE_SECONDS:
            self._running = Future()
            self._running.set_result(self._compute(batch, lr))
        else:
            self._running = self._thread.submit(self._compute, batch, lr)
            self._running.add_done_callback(lambda _: self._wake())

    def finished(self, *, wait: bool = False) -> UpdateResult | None:
        if self._running is None or not (wait or self._running.done()):
            return None
        running, self._running = self._running, None
        self._last_seconds = running.result().seconds
        return running.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _compute(self, batch: Batch, lr: float) -> UpdateResult:
        began = time.monotonic()
        try:
            result = self._model.compute(batch.rollout, lr) if batch.rollout.steps else None
        except NonFinite as error:
            return UpdateResult(batch, error, time.monotonic() - began)
        return UpdateResult(batch, result, time.monotonic() - began)
