"""The journal: the rollout that a worker is collecting, in a memory-mapped file.

The kernel keeps what was written there even if the worker is killed, so the next worker goes on with the same
rollout. Each counter moves only after the data that it counts, so a death at any point leaves a whole record.
"""

import ctypes
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from a3c.arrays import Array
from a3c.data.observations import unusable_rows
from a3c.data.rollout import Episode
from a3c.data.spaces import Spaces
from a3c.journal.step import MAX_REWARD, End, StepRecord, arrays_in, observations_dtype
from a3c.storage.files import open_atomically
from a3c.transport.protocol import MAX_EPISODES

MAX_DTYPE_BYTES = 2**24  # of the file's description of itself, which grows with the keys of a Dict


class Header(ctypes.Structure):
    """A journal's single numbers."""

    length: int
    _fields_ = (
        ("length", ctypes.c_int64),  # steps that all envs have finished
        ("acted", ctypes.c_int64),  # steps whose actions are chosen: one more while the envs take them
        ("episodes", ctypes.c_int64),  # that have ended, and have not been sent
        ("version", ctypes.c_int64),  # of the weights that began the rollout
        ("first_env", ctypes.c_int64),
        ("stage", ctypes.c_int64),
        ("task", ctypes.c_int64),
        ("began", ctypes.c_double),
        ("usual_reward", ctypes.c_double),  # this and the next are a `RewardHistory`
        ("recent_outliers", ctypes.c_double),
        ("steps_together", ctypes.c_bool),  # a vector env, in which a crash is no one copy's
        ("by_teacher", ctypes.c_bool),
        ("is_sealed", ctypes.c_bool),  # it is complete, and may have been sent
    )


@dataclass(frozen=True)
class JournalShape:
    """The sizes of a journal's arrays."""

    spaces: Spaces
    length: int
    envs: int
    outputs: int
    state: int

    @property
    def dtype(self) -> np.dtype[np.void]:
        grid = self.length, self.envs
        fields = [
            ("header", "i8", (ctypes.sizeof(Header) // 8,)),
            ("step", StepRecord.dtype(self.spaces, self.envs)),
            ("sequence", "i8", (self.envs,)),
            ("episodes", "f8", (MAX_EPISODES, 3)),
            ("state", "f4", (self.envs, self.state)),
            ("running_return", "f4", (self.envs,)),
            ("actions", "f4", (*grid, self.spaces.action_size)),
            ("outputs", "f4", (*grid, self.outputs)),
            ("rewards", "f4", grid),
            ("ends", "u1", grid),
            ("observations", observations_dtype(self.spaces, self.length + 1, self.envs)),
            ("final_observations", observations_dtype(self.spaces, *grid)),
        ]
        return np.dtype(fields, align=True)


class Journal:
    """A rollout in the making. The collector writes each step's first half, and the envs' adapter `step`."""

    def __init__(self, memory: Array, spaces: Spaces) -> None:
        self._memory, self.spaces = memory, spaces
        self.header = Header.from_buffer(memory["header"].data)
        self.step = StepRecord(memory["step"])
        self.sequence, self._episodes = memory["sequence"], memory["episodes"]
        self.state, self.running_return = memory["state"], memory["running_return"]  # before the first step
        self.actions, self.outputs = memory["actions"], memory["outputs"]
        self.rewards, self.ends = memory["rewards"], memory["ends"]
        self.observations = arrays_in(memory["observations"])
        self.final_observations = arrays_in(memory["final_observations"])

    @classmethod
    def open_or_create(cls, path: Path | None, shape: JournalShape) -> "Journal":
        """Without a path, it lasts only as long as this process."""
        if path is None:
            return cls(np.zeros((), shape.dtype), shape.spaces)
        if (found := cls.open(path, shape.spaces)) and found._memory.dtype == shape.dtype:
            return found
        # Written out in full, since a mapped write to a hole on a full disk would kill the writer.
        with open_atomically(path, durable=False) as file:
            np.save(file, np.zeros((), shape.dtype))
        return cls(_mapped(path), shape.spaces)

    @classmethod
    def open(cls, path: Path, spaces: Spaces) -> "Journal | None":
        if not path.exists():
            return None
        return cls(_mapped(path), spaces)

    def snapshot(self) -> "Journal | None":
        """A private copy, or None if a worker wrote while it was made."""
        before = bytes(self.header), self.step.stepped.value
        memory = self._memory.copy()
        if before != (bytes(self.header), self.step.stepped.value):
            return None
        return Journal(memory, self.spaces)

    def clear(self) -> None:
        self.header.is_sealed = True  # so that nobody goes on with what is half cleared
        self.header.acted = self.header.length = 0
        self.ends.fill(End.NONE)
        self.header.is_sealed = False

    def finish_step(self, *, has_ends: bool) -> None:
        """Moves what the envs gave from `step` into the rollout."""
        t, step = self.header.length, self.step
        self.rewards[t] = step.rewards
        if has_ends:
            self.ends[t] = step.ends
            if End.TRUNCATED in step.ends.tolist():
                truncated = step.ends == End.TRUNCATED
                for name, array in step.final_observations.items():
                    self.final_observations[name][t, truncated] = array[truncated]
        self.header.length = t + 1
        step.stepped.value = 0
        if has_ends:
            step.ends.fill(End.NONE)

    def seal(self) -> None:
        for name, array in self.step.observations.items():
            self.observations[name][self.header.length] = array
        self.header.is_sealed = True

    def interrupt(self, *, env_failed: bool) -> None:
        """After its worker's death: ends every episode, so that a new worker can add steps of new ones."""
        header = self.header
        if header.is_sealed or not header.acted:
            return
        if header.acted > header.length:
            self._finish_interrupted_step(env_failed)
        last = header.length - 1
        cut_short = self.ends[last] == End.NONE
        for name, array in self.observations.items():
            self.final_observations[name][last, cut_short] = self.step.observations[name][cut_short]
            array[last + 1] = array[last]  # nothing is learned from it, but it must be in the space
        self.ends[last, cut_short] = End.TRUNCATED

    def add_episode(self, episode: Episode) -> None:
        self._episodes[self.header.episodes % MAX_EPISODES] = episode.score, episode.length, episode.failed
        self.header.episodes += 1

    def episodes(self) -> list[Episode]:
        """The latest of those that have not been sent, without their `info`."""
        rows = self._episodes[: self.header.episodes].tolist()
        return [self.labelled(Episode(score, int(n), failed=bool(failed))) for score, n, failed in rows]

    def labelled(self, episode: Episode) -> Episode:
        """Says where an episode of this rollout was played, and by whom."""
        header = self.header
        episode.stage, episode.task, episode.by_teacher = header.stage, header.task, header.by_teacher
        return episode

    def _finish_interrupted_step(self, env_failed: bool) -> None:
        step, stepped = self.step, self.step.stepped.value
        # The adapter looks for nonsense only once all envs have stepped, and may not have got that far.
        nonsense = ~(np.abs(step.rewards) < MAX_REWARD)
        for leaf in self.spaces.observations:
            for env in unusable_rows(leaf, step.observations[leaf.name]):
                nonsense[env] |= step.ends[env] == End.NONE
            for env in unusable_rows(leaf, step.final_observations[leaf.name]):
                nonsense[env] |= step.ends[env] == End.TRUNCATED
        step.ends[nonsense] = End.FAILED
        step.ends[stepped:] = End.NO_STEP
        if env_failed:
            for env in range(stepped, len(step.ends)):
                if env == stepped or self.header.steps_together:
                    step.end(env, End.FAILED)
                    self.add_episode(Episode(0.0, 1, failed=True))
        step.rewards[step.ends >= End.NO_STEP] = 0
        self.finish_step(has_ends=True)


def journal_path(folder: Path, worker: int, task: int = 0) -> Path:
    return folder / f"{worker}-{task}.journal"


def journals_of(folder: Path, worker: int, spaces: Spaces) -> list[Journal]:
    """One for each task that the worker has begun."""
    return [Journal(_mapped(path), spaces) for path in sorted(folder.glob(f"{worker}-*.journal"))]


def _mapped(path: Path) -> Array:
    return np.asarray(open_memmap(path, "r+", max_header_size=MAX_DTYPE_BYTES))
