"""A clock for timeouts."""

import time

MAX_SECONDS_BETWEEN_READINGS = 0.5


class AwakeClock:
    """Stands still while this process does, as after Ctrl-Z or when a scheduler suspends the job.

    Whatever it watches was probably suspended too, and must not be blamed for that silence. The clock cannot
    see a suspension, only a long gap between two readings, so it must be read several times a second.
    """

    def __init__(self) -> None:
        self._seconds, self._read_at = 0.0, time.monotonic()

    def now(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._seconds += min(self._read_at - before, MAX_SECONDS_BETWEEN_READINGS)
        return self._seconds
