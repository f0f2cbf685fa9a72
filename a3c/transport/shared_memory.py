"""Model state in shared memory. There is no lock, so a killed process can never leave one held."""

import ctypes
import multiprocessing
from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.rollout import check_array
from a3c.errors import ProtocolError
from a3c.learning.optim import OPTIMIZERS, Optimizer
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import plausible


@dataclass(frozen=True)
class ModelSize:
    parameters: int
    statistics: tuple[int, ...]

    @classmethod
    def of(cls, policy: NetworkPolicy) -> "ModelSize":
        return cls(policy.layout.size, policy.normalizer.statistics.shape)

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
    """A counter with a cell per writer. The last cell is the learner's."""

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
    """What training writes to. Under A3C every actor does, at once, and a clone may be torn."""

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


class PublishedWeights:
    """A host's copy of the newest weights. One publisher fills the spare slot, then flips an index."""

    def __init__(self, size: ModelSize) -> None:
        self._parameters = SharedArray(np.float32, 2, size.parameters)
        self._statistics = SharedArray(np.float64, 2, *size.statistics)
        self._labels = SharedArray(np.int64, 2, 2)  # version and lease of each slot
        self._flips = SharedArray(np.int64, 1)
        self._round_trip = SharedArray(np.float64, 1)

    @property
    def flips(self) -> int:
        return int(self._flips.array[0])

    @property
    def lease(self) -> int:
        """The learner's name for this host's connection to it: 0 before the first, and new with each."""
        return int(self._labels.array[self.flips % 2, 1])

    @property
    def round_trip(self) -> float:
        """Seconds to the learner and back."""
        return float(self._round_trip.array[0])

    @round_trip.setter
    def round_trip(self, value: float) -> None:
        self._round_trip.array[0] = value

    def publish(self, parameters: Array, statistics: Array, version: int, lease: int) -> None:
        spare = (self.flips + 1) % 2
        self._parameters.array[spare] = parameters
        self._statistics.array[spare] = statistics
        self._labels.array[spare] = version, lease
        self._flips.array[0] += 1

    def clone_into(self, policy: NetworkPolicy) -> tuple[int, int, int]:
        """Returns the flips, version and lease of what was copied."""
        while True:
            flips = self.flips
            policy.network.load(self._parameters.array[flips % 2])
            statistics = self._statistics.array[flips % 2].copy()
            version, lease = self._labels.array[flips % 2].tolist()
            if self.flips == flips:  # or the publisher may have begun to refill this slot
                policy.normalizer.load(statistics)
                return flips, version, lease
