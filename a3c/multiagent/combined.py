"""Several networks, or several normalisers, as one, to be published and saved like any other."""

from collections.abc import Mapping, Sequence

import numpy as np

from a3c.arrays import Array
from a3c.networks.base import Parameters
from a3c.networks.layout import Layout
from a3c.policies.normalize import Normalizer


class CombinedNetworks(Parameters):
    """The weights of its parts, each under a prefix. The parts' names must not mix when sorted."""

    def __init__(self, parts: Mapping[str, Parameters], state_size: int = 0) -> None:
        self.state_size = state_size
        self.device = next(iter(parts.values())).device
        self._parts = dict(sorted(parts.items()))  # a layout sorts by name
        self.layout = Layout(
            {key + name: shape for key, part in parts.items() for name, shape in part.layout.shapes.items()}
        )
        self.slices, start = {}, 0
        for key, part in self._parts.items():
            self.slices[key] = slice(start, start + part.layout.size)
            start += part.layout.size

    @property
    def parameters(self) -> Array:  # type: ignore[override]
        return np.concatenate([part.parameters for part in self._parts.values()])

    def load(self, parameters: Array) -> None:
        for key, part in self._parts.items():
            part.load(parameters[self.slices[key]])


class CombinedNormalizers:
    """The statistics of its parts, side by side."""

    def __init__(self, parts: "Sequence[Normalizer | CombinedNormalizers]") -> None:
        self._parts = parts
        self._edges = np.cumsum([part.statistics.shape[1] for part in parts])[:-1]

    @property
    def statistics(self) -> Array:
        return np.hstack([part.statistics for part in self._parts])

    def split(self, statistics: Array) -> list[Array]:
        return np.hsplit(statistics, self._edges)

    def load(self, statistics: Array) -> None:
        for part, own in zip(self._parts, self.split(statistics), strict=True):
            part.load(own)
