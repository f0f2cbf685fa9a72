"""Writes checkpoints in a thread, so that hosts are still answered while the disk is slow."""

import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint

log = logging.getLogger(__name__)
LOOK_SECONDS = 1.0
SLOW_SECONDS = 300.0


class Saver:
    """Saves one checkpoint at a time, and knows when the next is due."""

    def __init__(self, archive: CheckpointArchive, every: float) -> None:
        self._archive, self._every = archive, every
        self._thread = ThreadPoolExecutor(1, "save")
        self._running: Future[Path] | None = None
        self._saved_at = self._looked_at = time.monotonic()
        self._folder, self._warn_at = archive.folder, math.inf

    def is_due(self) -> bool:
        if self._running and self._running.done():
            self.wait()
        if self._running:
            self._warn_if_slow()
            return False
        return time.monotonic() - self._saved_at >= self._every or self._folder_has_changed()

    def start(self, checkpoint: Checkpoint) -> None:
        self.wait()
        self._running = self._thread.submit(self._archive.add, checkpoint)
        self._warn_at = time.monotonic() + SLOW_SECONDS

    def wait(self) -> None:
        """For the save that was started. If it failed, the disk may have room again before the run ends."""
        if not self._running:
            return
        running, self._running = self._running, None
        try:
            log.debug("saved %s", running.result().name)
        except OSError as error:
            log.warning("a checkpoint could not be saved, and training goes on: %s", error)
        self._saved_at = time.monotonic()

    def save_last(self, checkpoint: Checkpoint) -> None:
        """Returns once it is on the disk, or raises `OSError`."""
        self.wait()
        log.debug("saved %s", self._archive.add(checkpoint).name)

    def close(self) -> None:
        self.wait()
        self._thread.shutdown()

    def _warn_if_slow(self) -> None:
        if time.monotonic() > self._warn_at:
            log.warning("the disk has not finished writing a checkpoint to %s", self._folder)
            self._warn_at = time.monotonic() + SLOW_SECONDS

    def _folder_has_changed(self) -> bool:
        """A run that has lost its directory has no checkpoint, so a crash would cost it everything."""
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        before, self._folder = self._folder, self._archive.folder
        return self._folder != before
