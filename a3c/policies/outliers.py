"""How far a reading may lie from the others before it must not count in full in running statistics.

A reading is cut back to a limit before it is counted. One then adds little to the variance, however large it
was. Where more than 1 in 400 lie beyond it, they widen the variance and with it the limit, so a lasting
change is soon followed.
"""

from typing import NamedTuple

import numpy as np

from a3c.arrays import Array

LIMIT_DEVIATIONS = 20
ABSURD_FACTOR = 1000


class UsualRange(NamedTuple):
    """Where the readings of each column lie."""

    centre: Array
    deviation: Array

    @classmethod
    def among(cls, samples: Array) -> "UsualRange":
        """For the first samples, which have nothing to be compared with but each other."""
        ordered = np.sort(samples, axis=0).astype(np.float64)
        trimmed = min(1 + len(ordered) // 20, (len(ordered) - 1) // 2)
        return cls(ordered[len(ordered) // 2], ordered[-1 - trimmed] - ordered[trimmed])

    def limits(self, unless: Array) -> tuple[Array, Array]:
        # A column that has never varied may be a flag, and must not take long to follow when it first does.
        size = np.abs(self.centre)
        reach = LIMIT_DEVIATIONS * np.where(self.deviation > 1e-7 * size, self.deviation, np.maximum(size, 1))
        reach[unless] = np.inf
        return self.centre - reach, self.centre + reach

    def is_absurd(self, samples: Array) -> Array:
        """Readings so far out that they are likely a fault. Many that pass `limits` are only rare."""
        size = np.maximum(np.maximum(self.deviation, np.abs(self.centre)), 1)
        return np.asarray(np.abs(samples - self.centre) > ABSURD_FACTOR * size)
