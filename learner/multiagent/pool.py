"""Self-play's earlier versions, and the Elo rating that games against them give."""

from dataclasses import dataclass

import numpy as np

from a3c.arrays import Array, Arrays

CAPACITY = 16
FIRST_INTERVAL = 2000  # steps between two versions
ELO_SCALE = 400  # a lead of this much means odds of 10 to 1
ELO_STEP = 4  # the most that one game moves the rating


@dataclass(frozen=True)
class Version:
    """The policy as it once was. It keeps the rating that it had then."""

    number: int  # from 1 up, since 0 stands for the newest policy
    steps: int
    rating: float
    parameters: Array
    statistics: Array


class Pool:
    """Holds versions from the whole run. When it is full, every other one goes, and they come half as often.

    The first version always stays, and anchors the rating at 0.
    """

    def __init__(self) -> None:
        self.versions: list[Version] = []
        self.rating = 0.0
        self._interval = FIRST_INTERVAL

    def is_due(self, steps: int) -> bool:
        return not self.versions or steps - self.versions[-1].steps >= self._interval

    def add(self, steps: int, parameters: Array, statistics: Array) -> None:
        number = self.versions[-1].number + 1 if self.versions else 1
        if len(self.versions) == CAPACITY:
            self.versions, self._interval = self.versions[::2], 2 * self._interval
        self.versions.append(Version(number, steps, self.rating, parameters.copy(), statistics.copy()))

    def draw(self, rng: np.random.Generator) -> Version:
        return self.versions[rng.integers(len(self.versions))]

    def note_game(self, number: int, outcome: float) -> None:
        """Against the version of that number, unless that has gone since."""
        for version in self.versions:
            if version.number == number:
                expected = 1 / (1 + 10 ** ((version.rating - self.rating) / ELO_SCALE))
                self.rating += ELO_STEP * (outcome - expected)

    def arrays(self) -> Arrays:
        """What a checkpoint keeps."""
        return {
            "totals": np.array([self.rating, self._interval]),
            "versions": np.array([(own.number, own.steps, own.rating) for own in self.versions]),
            "parameters": np.array([own.parameters for own in self.versions]),
            "statistics": np.array([own.statistics for own in self.versions]),
        }

    def restore(self, arrays: Arrays) -> None:
        self.rating, self._interval = float(arrays["totals"][0]), int(arrays["totals"][1])
        saved = zip(arrays["versions"].tolist(), arrays["parameters"], arrays["statistics"], strict=True)
        self.versions = [
            Version(int(number), int(steps), rating, parameters, statistics)
            for (number, steps, rating), parameters, statistics in saved
        ]
