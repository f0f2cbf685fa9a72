"""A run's folder of checkpoints: the newest few by step, and the best by evaluation."""

import logging
from pathlib import Path

from a3c.storage.checkpoint import Checkpoint, DamagedCheckpoint

log = logging.getLogger(__name__)
REPLAY_FILE = "replay.bin"  # beside the folder of checkpoints


class CheckpointArchive:
    """Adds checkpoints, removes old ones, and finds the newest that can be read."""

    def __init__(self, run_directory: Path) -> None:
        self.folder = run_directory / "checkpoints"
        self.best = self.folder / "best.safetensors"

    def newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.safetensors"), reverse=True)

    def add(self, checkpoint: Checkpoint) -> Path:
        path = self.folder / f"step-{checkpoint.counters.steps:015d}.safetensors"
        checkpoint.save(path)
        for old in self.newest_first()[checkpoint.config.keep_checkpoints :]:
            old.unlink()
        return path

    def best_if_readable(self) -> tuple[Path, Checkpoint] | None:
        try:
            return (self.best, Checkpoint.load(self.best)) if self.best.exists() else None
        except DamagedCheckpoint as error:
            log.warning("%s", error)
            return None

    def latest(self, *, set_aside: bool = False) -> tuple[Path, Checkpoint] | None:
        """The newest that can be read.

        `set_aside` renames the damaged ones that are newer. Otherwise they would count among the newest few,
        and good checkpoints would be removed in their place.
        """
        paths = self.newest_first()
        if set_aside:
            for unfinished in self.folder.glob(".step-*.partial"):
                unfinished.unlink()
        for index, path in enumerate(paths):
            try:
                checkpoint = Checkpoint.load(path)
            except DamagedCheckpoint as error:
                log.warning("%s", error)
                continue
            if set_aside:
                for damaged in paths[:index]:
                    damaged.rename(damaged.with_suffix(".damaged"))
            return path, checkpoint
        if paths:
            raise DamagedCheckpoint(f"every checkpoint in {self.folder} is damaged")
        return None
