"""The deliveries that an actor has sent and has no credit for. Any of them may have to be sent again."""

import os
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from a3c.transport import protocol

SIZES = struct.Struct(
    "<QQ"
)  # a file begins with those of the header and the payload, or with 0 if it is free
FREE = bytes(SIZES.size)


@dataclass
class Sent:
    """A delivery, as it went out."""

    delivery: protocol.Delivery
    frames: list[bytes]
    file: int | None = None  # the descriptor of the file that holds it


class Outbox:
    """Keeps them in files too while envs are stepped: a crash also ends the thread that sends messages.

    The files stay open and are used again, since making one costs as much as several fast steps.
    """

    def __init__(self, folder: Path, worker: int) -> None:
        self._folder, self._worker = folder, worker
        self._files: list[int] = []
        self._free: list[int] = []
        found = []
        while (path := self._next_path()).exists():
            file = self._open(path)
            if frames := _frames_in(path):
                found.append(Sent(_delivery_in(frames), frames, file))
            else:
                self._free.append(file)
        self._waiting = deque(sorted(found, key=lambda sent: sent.delivery.sequence))

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[protocol.Delivery]:
        return iter([sent.delivery for sent in self._waiting])

    def add(self, delivery: protocol.Delivery, frames: list[bytes]) -> None:
        self._waiting.append(Sent(delivery, frames))

    def remove_up_to(self, sequence: int) -> None:
        while self._waiting and self._waiting[0].delivery.sequence <= sequence:
            if (file := self._waiting.popleft().file) is not None:
                with suppress(OSError):
                    os.pwrite(file, FREE, 0)
                    self._free.append(file)

    def save(self) -> None:
        for sent in self._waiting:
            if sent.file is None:
                with suppress(OSError):  # on a full disk the run goes on, and a crash may cost this rollout
                    self._write(sent)

    def close(self) -> None:
        for file in self._files:
            os.close(file)

    def _write(self, sent: Sent) -> None:
        """The sizes go in last, so that a file is still free if its writer is killed halfway."""
        sent.file = self._free.pop() if self._free else self._open(self._next_path())
        sizes = [len(frame) for frame in sent.frames]
        if os.pwritev(sent.file, sent.frames, SIZES.size) == sum(sizes):
            os.pwrite(sent.file, SIZES.pack(*sizes), 0)

    def _next_path(self) -> Path:
        return self._folder / f"{self._worker}-{len(self._files)}.sent"

    def _open(self, path: Path) -> int:
        self._files.append(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        return self._files[-1]


def saved_deliveries(folder: Path, worker: int) -> list[protocol.Delivery]:
    """Those in a worker's files, oldest first. A file that changes meanwhile has had its credit."""
    deliveries = []
    for path in folder.glob(f"{worker}-*.sent"):
        if (frames := _frames_in(path)) and frames == _frames_in(path):
            deliveries.append(_delivery_in(frames))
    return sorted(deliveries, key=lambda delivery: delivery.sequence)


def _delivery_in(frames: list[bytes]) -> protocol.Delivery:
    delivery = protocol.decode(frames)
    assert isinstance(delivery, protocol.Delivery)
    return delivery


def _frames_in(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        sizes = SIZES.unpack(file.read(SIZES.size) or FREE)
        return [file.read(size) for size in sizes] if any(sizes) else []
