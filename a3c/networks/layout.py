"""Where each named parameter lies in the flat vector: sorted names, each array row-major."""

import math
import zlib
from collections.abc import Mapping

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.errors import UsageError, unknown


class Layout:
    """Converts between named arrays and the one flat vector that optimisers and shared memory work on."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = {name: tuple(shapes[name]) for name in sorted(shapes)}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def views(self, flat: Array) -> Arrays:
        return {name: flat[self.slices[name]].reshape(shape) for name, shape in self.shapes.items()}

    def flatten(self, named: Mapping[str, Array] | Array) -> Array:
        """A flat float32 vector, with 0 for names left out. A wrong name or length is an error."""
        if not isinstance(named, Mapping):
            if np.shape(named) != (self.size,):
                raise UsageError(f"expected {self.size} values, got shape {np.shape(named)}")
            return np.asarray(named, np.float32)
        flat = np.zeros(self.size, np.float32)
        for name, array in named.items():
            if name not in self.shapes:
                raise unknown("parameter", name, self.shapes)
            if np.shape(array) not in (self.shapes[name], (math.prod(self.shapes[name]),)):
                raise UsageError(f"{name} has shape {self.shapes[name]}, not {np.shape(array)}")
            flat[self.slices[name]] = np.ravel(array)
        return flat

    def positions(self, layer: str) -> Array:
        """Flat positions of a layer as an `[out, in]` matrix, with its bias as the last column."""
        index = self.views(np.arange(self.size))
        names = [layer] if layer in index else [f"{layer}.weight", f"{layer}.bias"]
        return np.column_stack([index[name] for name in names if name in index])

    def __str__(self) -> str:
        """Equal for equal layouts, so that two machines can compare their networks."""
        return f"{self.size} parameters, layout {zlib.crc32(repr(self.shapes).encode()):08x}"
