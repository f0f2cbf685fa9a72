"""Tells the launcher that the learner has not hung."""

import math
import time
from collections.abc import Callable

from a3c.clock import AwakeClock
from a3c.config.settings import Config
from a3c.learner import events

BEAT_SECONDS = 1.0
MIN_SILENCE_SECONDS = 10.0
LONG_SILENCE_SECONDS = 900.0
UPDATE_LINK_TIMEOUTS = 15  # any update may take this many times --link-timeout
UPDATE_SLOWDOWN = 20  # or this many times as long as the longest so far


def long_silence(config: Config) -> float:
    """What the learner is allowed while it starts or ends. A short --start-timeout is meant for envs."""
    return max(config.start_timeout, LONG_SILENCE_SECONDS)


class Heartbeat:
    """Sends `Alive` about once a second, with the silence that would mean a hang.

    The loop goes on turning while an update hangs in its thread, so the beat also stops once one is overdue.
    """

    def __init__(self, config: Config, ranks: int, emit: Callable[[events.Event], None]) -> None:
        self._config, self._emit = config, emit
        self._usual_silence = max(2 * config.link_timeout, MIN_SILENCE_SECONDS)
        if ranks > 1:  # any update may have to wait for the slowest rank
            self._usual_silence = long_silence(config)
        self._due_at = 0.0
        self._clock = AwakeClock()
        self._longest_update, self._overdue_at = 0.0, math.inf

    def tick(self) -> None:
        is_overdue = self._clock.now() > self._overdue_at
        if (now := time.monotonic()) >= self._due_at and not is_overdue:
            self._due_at = now + BEAT_SECONDS
            self._emit(events.Alive(self._usual_silence))

    def expect_long_silence(self) -> None:
        """Before slow work during which it cannot tick, such as building the model or the last save."""
        self._due_at = 0.0
        self._emit(events.Alive(long_silence(self._config)))

    def update_began(self) -> None:
        if self._longest_update:  # nothing says how long the first may take
            least = UPDATE_LINK_TIMEOUTS * self._config.link_timeout
            self._overdue_at = self._clock.now() + max(least, UPDATE_SLOWDOWN * self._longest_update)

    def update_ended(self, seconds: float) -> None:
        self._longest_update, self._overdue_at = max(self._longest_update, seconds), math.inf
