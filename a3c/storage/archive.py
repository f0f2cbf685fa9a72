"""A run's folder of checkpoints: the newest few by step, and the best by evaluation."""

import itertools
import logging
from pathlib import Path

from a3c.errors import UsageError
from a3c.storage.checkpoint import Checkpoint, DamagedCheckpoint
from a3c.storage.run_folder import RunFolder

log = logging.getLogger(__name__)
REPLAY_FILE, DEMONSTRATIONS_FILE = "replay.bin", "demonstrations.bin"  # beside the folder of checkpoints


class CheckpointArchive:
    """Adds checkpoints, removes old ones, and finds the newest that can be read."""

    def __init__(self, run_folder: RunFolder) -> None:
        self._run_folder = run_folder

    @property
    def folder(self) -> Path:
        return self._run_folder.path / "checkpoints"

    @property
    def best(self) -> Path:
        return self.folder / "best.safetensors"

    def newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.safetensors"), reverse=True)

    def add(self, checkpoint: Checkpoint) -> Path:
        path = self.folder / f"step-{checkpoint.counters.steps:015d}.safetensors"
        path.parent.mkdir(parents=True, exist_ok=True)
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

    def retire_best(self) -> Path:
        """Gives the best checkpoint a numbered name, so that it is kept but no longer stands for the run."""
        names = (self.folder / f"best-{number}.safetensors" for number in itertools.count(1))
        return self.best.rename(next(path for path in names if not path.exists()))

    def best_of_stage(self, stage: int) -> Path:
        """For a stage that the run has left."""
        return self.folder / f"best-stage-{stage + 1}.safetensors"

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


def find_checkpoint(path: Path | str) -> tuple[Path, Checkpoint]:
    """A checkpoint file as it is. A run directory stands for its best checkpoint, or else its latest."""
    path = Path(path).expanduser()
    if path.is_file():
        return path, Checkpoint.load(path)
    if not path.is_dir():
        raise UsageError(f"{path} does not exist")
    archive = CheckpointArchive(RunFolder(path))
    if found := archive.best_if_readable() or archive.latest():
        return found
    raise UsageError(f"{path} holds no checkpoint")
