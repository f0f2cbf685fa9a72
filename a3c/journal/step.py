"""What the envs of one worker have given in the step that they are taking."""

import ctypes
from enum import IntEnum

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Spaces

MAX_REWARD = 1e30  # leaves room to sum rewards in float32


class End(IntEnum):
    """Why a return does not go on past a step."""

    NONE = 0
    TERMINATED = 1
    TRUNCATED = 2
    NO_STEP = 3  # no transition took place, through no fault of the action
    FAILED = 4  # the env raised, crashed, hung or gave nonsense


class StepRecord:
    """An env's result is written here as soon as it is known, since the next env's step may crash."""

    def __init__(self, memory: Array) -> None:
        self.stepped = ctypes.c_int64.from_buffer(memory["stepped"].data)  # how many envs have their result
        self.rewards, self.ends = memory["rewards"], memory["ends"]
        self.observations = arrays_in(memory["observations"])
        self.final_observations = arrays_in(memory["final_observations"])  # of the envs that are truncated

    @staticmethod
    def dtype(spaces: Spaces, envs: int) -> np.dtype[np.void]:
        observations = observations_dtype(spaces, envs)
        numbers = [("stepped", "i8", (1,)), ("rewards", "f8", (envs,)), ("ends", "u1", (envs,))]
        fields = [*numbers, ("observations", observations), ("final_observations", observations)]
        return np.dtype(fields, align=True)

    def end(self, env: int, kind: End) -> None:
        """Call it before the env is reset, which replaces its observation."""
        if kind is End.TRUNCATED:
            for name, array in self.observations.items():
                self.final_observations[name][env] = array[env]
        self.ends[env] = kind


def observations_dtype(spaces: Spaces, *leading: int) -> np.dtype[np.void]:
    fields = [(name, dtype, (*leading, *shape)) for name, (shape, dtype) in spaces.array_types().items()]
    return np.dtype(fields, align=True)


def arrays_in(memory: Array) -> Arrays:
    return {name: memory[name] for name in memory.dtype.names or ()}
