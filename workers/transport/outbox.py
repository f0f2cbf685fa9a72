"""The deliveries that an actor has sent and has no credit for. Any of them may have to be sent again."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from a3c.errors import ProtocolError
from a3c.transport import protocol


class Outbox:
    """Keeps them in files too while envs are stepped: a crash also ends the thread that sends messages."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._folder, self._worker = folder, worker
        self._waiting: deque[protocol.Delivery] = deque()
        self._files: dict[int, Path] = {}  # by sequence
        for path in sorted(folder.glob(f"{worker}-*.sent")):
            self._load(path)

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[protocol.Delivery]:
        return iter(list(self._waiting))

    def add(self, delivery: protocol.Delivery) -> None:
        self._waiting.append(delivery)

    def remove_up_to(self, sequence: int) -> None:
        while self._waiting and self._waiting[0].sequence <= sequence:
            if path := self._files.pop(self._waiting.popleft().sequence, None):
                path.unlink(missing_ok=True)

    def save(self) -> None:
        for delivery in self._waiting:
            if delivery.sequence not in self._files:
                header, payload = protocol.encode(delivery)
                path = self._files[delivery.sequence] = (
                    self._folder / f"{self._worker}-{delivery.sequence}.sent"
                )
                # On a full disk the run goes on, and a crash may then cost this rollout.
                with suppress(OSError), path.open("wb") as file:
                    file.writelines([len(header).to_bytes(4), header, payload])

    def _load(self, path: Path) -> None:
        data = path.read_bytes()
        end = 4 + int.from_bytes(data[:4])
        try:
            delivery = protocol.decode([data[4:end], data[end:]])
        except ProtocolError:  # its writer was killed
            path.unlink()
            return
        assert isinstance(delivery, protocol.Delivery)
        self._waiting.append(delivery)
        self._files[delivery.sequence] = path
