"""Model state in shared memory. There is no lock, so a killed process can never leave one held."""

import ctypes
import multiprocessing
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import check_array
from a3c.errors import ProtocolError
from a3c.learning.optim import OPTIMIZERS, Optimizer
from a3c.multiagent.choosing import ActorPolicy
from a3c.policies.normalize import plausible
from a3c.transport import protocol

# A character may take four bytes, and 16 more cover a float and msgpack's own.
VALUES_BYTES = protocol.MAX_ACTOR_VALUES * (4 * protocol.MAX_VALUE_NAME_LENGTH + 16)


@dataclass(frozen=True)
class ModelSize:
    """How much memory a model takes, for a process that holds one without building its network."""

    parameters: int
    statistics: tuple[int, ...]

    @classmethod
    def of(cls, policy: ActorPolicy) -> "ModelSize":
        return cls(policy.network.layout.size, policy.normalizer.statistics.shape)

    def check(self, parameters: Array, statistics: Array) -> None:
        check_array("parameters", parameters, (self.parameters,), "float32")
        if statistics.shape != self.statistics or not plausible(statistics):
            raise ProtocolError("the normaliser statistics are misshapen or out of range")


class SharedArray:
    """Zeros that child processes inherit. The memory has no name, so a SIGKILL leaks nothing."""

    def __init__(self, dtype: type, *shape: int) -> None:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.__setstate__((multiprocessing.RawArray(ctypes.c_byte, size), dtype, shape))

    def __getstate__(self) -> Any:
        return self._state

    def __setstate__(self, state: Any) -> None:
        self._state = memory, dtype, shape = state
        self.array: Array = np.frombuffer(memory, dtype).reshape(shape)


class SharedCounter:
    """A total that many processes add to. Each has a cell of its own, so no addition is lost.

    The last cell is the learner's.
    """

    def __init__(self, writers: int) -> None:
        self._cells = SharedArray(np.int64, writers + 1)

    def add(self, amount: int, writer: int = -1) -> None:
        self._cells.array[writer] += amount

    @property
    def total(self) -> int:
        return int(self._cells.array.sum())

    @total.setter
    def total(self, value: int) -> None:
        self.add(value - self.total)


class SharedModel:
    """The weights and optimiser state that training changes.

    Under A3C every actor writes to them at once, so a reader may get a mix of two versions. The two
    are close, and A3C tolerates that.
    """

    def __init__(self, config: Config, size: ModelSize, actors: int = 0) -> None:
        self._kind, self._epsilon = OPTIMIZERS[config.optimizer], config.epsilon
        self._parameters = SharedArray(np.float32, size.parameters)
        self._optimizer_state = SharedArray(np.float32, self._kind.state_size(size.parameters))
        self._seconds = SharedArray(np.float64, 1)
        self.steps, self.version = SharedCounter(actors), SharedCounter(actors)

    @property
    def parameters(self) -> Array:
        return self._parameters.array

    @property
    def seconds(self) -> float:
        """Training time across resumes, as the learner last noted it."""
        return float(self._seconds.array[0])

    @seconds.setter
    def seconds(self, value: float) -> None:
        self._seconds.array[0] = value

    def optimizer(self) -> Optimizer:
        return self._kind(len(self.parameters), epsilon=self._epsilon, state=self._optimizer_state.array)

    def add(self, delta: Array, writer: int = -1) -> None:
        self._parameters.array += delta
        self.version.add(1, writer)


class WeightsCopy(NamedTuple):
    """Which weights an actor has copied."""

    publications: int = 0
    version: int = 0
    lease: int = 0


class PublishedWeights:
    """A host's copy of the newest weights, from which actors always get one whole version.

    There are two slots. The one publisher fills the spare slot, and then flips an index to it.
    """

    def __init__(self, size: ModelSize) -> None:
        self._parameters = SharedArray(np.float32, 2, size.parameters)
        self._statistics = SharedArray(np.float64, 2, *size.statistics)
        self._labels = SharedArray(np.int64, 2, 3)  # each slot's version, lease and length of values
        self._values = SharedArray(np.uint8, 2, VALUES_BYTES)  # as msgpack
        self._publications = SharedArray(np.int64, 1)
        self._round_trip = SharedArray(np.float64, 1)

    @property
    def publications(self) -> int:
        return int(self._publications.array[0])

    @property
    def lease(self) -> int:
        """The learner's name for this host's connection to it: 0 before the first, and new with each."""
        return int(self._labels.array[self.publications % 2, 1])

    @property
    def version(self) -> int:
        return int(self._labels.array[self.publications % 2, 0])

    @property
    def round_trip(self) -> float:
        """Seconds to the learner and back."""
        return float(self._round_trip.array[0])

    @round_trip.setter
    def round_trip(self, value: float) -> None:
        self._round_trip.array[0] = value

    def publish(self, weights: protocol.Weights) -> None:
        spare, values = (self.publications + 1) % 2, msgspec.msgpack.encode(weights.values)
        self._parameters.array[spare] = weights.parameters
        self._statistics.array[spare] = weights.statistics
        self._values.array[spare, : len(values)] = np.frombuffer(values, np.uint8)
        self._labels.array[spare] = weights.version, weights.lease, len(values)
        self._publications.array[0] += 1

    def clone_into(self, policy: ActorPolicy) -> WeightsCopy:
        while True:
            publications = self.publications
            slot = publications % 2
            policy.network.load(self._parameters.array[slot])
            statistics = self._statistics.array[slot].copy()
            version, lease, length = self._labels.array[slot].tolist()
            values = self._values.array[slot, :length].tobytes()
            # After another publication, the publisher may have begun to refill this slot, so we copy again.
            if self.publications == publications:
                policy.normalizer.load(statistics)
                policy.head.actor_values = msgspec.msgpack.decode(values)
                return WeightsCopy(publications, version, lease)
