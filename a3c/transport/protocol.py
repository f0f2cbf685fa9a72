"""The messages between actors, hosts and the learner, and their bytes. See docs/protocol.md.

A message is two frames: a msgpack header, and the raw bytes of the arrays that the header describes.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from a3c.arrays import Array
from a3c.data.rollout import Episode, Rollout
from a3c.data.spaces import DTYPES, Spaces
from a3c.errors import ProtocolError

VERSION = 5
MAX_HEADER_BYTES = 2**21
MAX_PAYLOAD_BYTES = 2**29  # also after inflating
MAX_FRAME_BYTES = MAX_PAYLOAD_BYTES + 2**20  # room for what deflating and encrypting can add
MAX_WORKERS = 1024
MAX_EPISODES = 100
MAX_INFO_KEYS = 32
MAX_ERROR_LENGTH = 300
MAX_ACTOR_VALUES = 16
MAX_VALUE_NAME_LENGTH = 32
MAX_EXTRA_CREDITS = 8  # that a distant actor takes, to cover the round trip
COMPRESS_FROM_BYTES = 1024
WIRE_DTYPES = frozenset(np.dtype(name).newbyteorder("<").str for name in DTYPES)

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Index = Annotated[int, Meta(ge=0, lt=MAX_WORKERS)]
Name = Annotated[str, Meta(max_length=300)]
ValueName = Annotated[str, Meta(max_length=MAX_VALUE_NAME_LENGTH)]
ActorValues = Annotated[dict[ValueName, float], Meta(max_length=MAX_ACTOR_VALUES)]
Episodes = Annotated[list[Episode], Meta(max_length=MAX_EPISODES)]


class Health(Struct):
    """One worker, as its supervisor sees it. Counts run from the supervisor's start."""

    pid: Count
    steps: Count
    unsent_steps: Count
    restarts: Count
    lost_episodes: Count
    seconds: tuple[Seconds, Seconds, Seconds, Seconds]  # simulator, inference, learning, waiting
    last_error: Annotated[str, Meta(max_length=MAX_ERROR_LENGTH)]
    memory: Count = 0  # bytes, with the processes that it has started
    starting: bool = False


class Tagged(Struct, tag=True):
    """The header names each message by its class."""


class Hello(Tagged):
    """Host to learner: asks for the settings."""


class Settings(Tagged):
    """Learner to host: the settings that acting depends on."""

    settings: dict[str, Any]
    digest: Name


class Join(Tagged):
    """Host to learner: what it built from the settings."""

    name: Name
    host_id: Count
    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)]
    spaces: Spaces
    network: Name
    digest: Name  # of the `Settings` that its workers follow


class Refused(Tagged):
    """Learner to host: why it may not join. Every version of the protocol has this message as it is here."""

    reason: str


class Weights(Tagged):
    """Learner to host. The first answers `Join`, and grants the lease."""

    lease: Count
    version: Count
    parameters: Array
    statistics: Array
    values: ActorValues = {}  # what else the algorithm tells its actors


class Heartbeat(Tagged):
    """Host to learner. `version` acknowledges weights."""

    lease: Count
    version: Count
    sent_at: Seconds
    workers: Annotated[list[Health], Meta(max_length=MAX_WORKERS)]


class Echo(Tagged):
    """Learner to host: answers a heartbeat, so that the host can measure the round trip."""

    lease: Count
    sent_at: Seconds


class Delivery(Tagged):
    """Actor to learner: a rollout, and the episodes that ended during it."""

    lease: Count
    worker: Index
    sequence: Count
    version: Count
    rollout: Rollout
    episodes: Episodes
    episode_count: Count

    @classmethod
    def of(
        cls, lease: int, worker: int, sequence: int, version: int, rollout: Rollout, episodes: list[Episode]
    ) -> "Delivery":
        return cls(lease, worker, sequence, version, rollout, *latest_episodes(episodes))


class Credit(Tagged):
    """Learner to actor: its deliveries up to `sequence` are no longer waiting."""

    lease: Count
    worker: Index
    sequence: Count


class Progress(Tagged):
    """A3C actor to the learner on its own host: what it has done since its last report."""

    lease: Count
    worker: Index
    moments: Array
    updates: Count = 0
    dropped: Count = 0
    lag: Count = 0  # summed over the updates, as are the stats
    stats: dict[str, float] = {}
    episodes: Episodes = []
    episode_count: Count = 0
    task_steps: list[Count] = []


class Rejoin(Tagged):
    """Learner to host: the lease is not known here, so shake hands again."""

    lease: Count


class Leave(Tagged):
    """Host to learner: it is going, or will not join, and why."""

    name: Name
    reason: Annotated[str, Meta(max_length=MAX_ERROR_LENGTH)]


class Finished(Tagged):
    """Learner to host: the run is over. A saved stop sends nothing, so hosts wait for the resume."""


Upward = Hello | Join | Heartbeat | Delivery | Progress | Leave
Downward = Settings | Refused | Weights | Echo | Credit | Rejoin | Finished
Message = Upward | Downward


class VersionMismatch(ProtocolError):
    """The other side speaks another version of the protocol."""

    def __init__(self, version: int) -> None:
        super().__init__(f"protocol version {version} cannot talk to version {VERSION}")
        self.version = version

    def advice(self, *, ours: str, theirs: str) -> str:
        older = theirs if self.version < VERSION else ours
        return (
            f"{theirs} has protocol version {self.version}, and {ours} has {VERSION}: upgrade a3c on {older}"
        )


def latest_episodes(episodes: list[Episode]) -> tuple[list[Episode], int]:
    """As many as a message holds, and how many of them all were finished."""
    return episodes[-MAX_EPISODES:], sum(not episode.failed for episode in episodes)


def encode(message: Message, *, compress: bool = False, version: int = VERSION) -> list[bytes]:
    """With `compress`, uint8 arrays are deflated: frames repeat themselves, and floats do not."""
    chunks: list[bytes] = []

    def describe(array: Array) -> tuple[str, tuple[int, ...], int, bool]:
        deflate = compress and array.dtype == np.uint8 and array.nbytes >= COMPRESS_FROM_BYTES
        chunks.append(zlib.compress(array.tobytes(), 1) if deflate else array.tobytes())
        return array.dtype.str, array.shape, len(chunks[-1]), deflate

    header = msgspec.msgpack.encode((version, message), enc_hook=describe)
    return [header, b"".join(chunks)]


def decode(frames: Sequence[bytes]) -> Message:
    """A well-formed message, or `ProtocolError`. Only the receiver knows whether it fits the run."""
    if len(frames) != 2 or len(frames[0]) > MAX_HEADER_BYTES:
        raise ProtocolError(f"a message is two frames, with a header of at most {MAX_HEADER_BYTES} bytes")
    payload = _Payload(frames[1])
    try:
        envelope = msgspec.msgpack.decode(frames[0], type=_Envelope)
        if envelope.version != VERSION:
            raise VersionMismatch(envelope.version)
        message = msgspec.msgpack.decode(frames[0], type=_Header, dec_hook=payload.next_array).message
    except VersionMismatch:
        raise
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError, RecursionError, zlib.error) as error:
        raise ProtocolError(str(error)[:MAX_ERROR_LENGTH]) from error
    if payload.unread:
        raise ProtocolError("the payload is longer than its arrays")
    for episode in getattr(message, "episodes", ()):
        numbers = [episode.score, episode.length, *episode.info.values()]
        if episode.length < 1 or not all(abs(number) < 1e100 for number in numbers):
            raise ProtocolError("an episode's numbers are out of range")
        if len(episode.info) > MAX_INFO_KEYS:
            raise ProtocolError(f"an episode has more than {MAX_INFO_KEYS} info values")
    return message


class _Envelope(Struct, array_like=True, forbid_unknown_fields=True):
    """A header, with its message still undecoded, since another version's may have any form."""

    version: int
    message: msgspec.Raw


class _Header(Struct, array_like=True):
    """A header of our own version. msgspec analyses a class once, but a bare union at every call."""

    version: int
    message: Message


class _ArrayHeader(Struct, array_like=True, forbid_unknown_fields=True):
    """What a header says of one array."""

    dtype: str
    shape: list[int]
    length: int
    deflated: bool


class _Payload:
    """Reads a message's arrays from its second frame, in the order in which the header describes them."""

    def __init__(self, data: bytes) -> None:
        self.unread = memoryview(data)
        self._room = MAX_PAYLOAD_BYTES

    def next_array(self, _: type, description: Any) -> Array:
        dtype, shape, length, deflated = msgspec.structs.astuple(msgspec.convert(description, _ArrayHeader))
        if dtype not in WIRE_DTYPES or len(shape) > 8 or min([length, *shape]) < 0:
            raise ValueError("an array has an unknown type or an impossible shape")
        size = math.prod(shape) * int(dtype[2:])
        self._room -= size
        if self._room < 0 or length > len(self.unread):
            raise ValueError(f"the arrays are longer than the payload, or than {MAX_PAYLOAD_BYTES} bytes")
        chunk, self.unread = self.unread[:length], self.unread[length:]
        data = zlib.decompressobj().decompress(chunk, size + 1) if deflated else chunk
        # Both branches copy, which aligns the array and leaves no boolean other than 0 or 1.
        flat = np.frombuffer(data, np.uint8) != 0 if dtype == "|b1" else np.frombuffer(data, dtype).copy()
        return flat.reshape(shape)
