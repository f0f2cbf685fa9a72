"""A worker's vital signs, in shared memory: the worker writes them, and its supervisor reads them."""

import ctypes
import time
from enum import IntEnum

from a3c.variants import MAX_TABLES

HEALTHY_STEPS = 10  # an env that has taken this many is known to work


class Phase(IntEnum):
    """What a worker is doing. It decides which timeout applies, and where the time is booked."""

    SIMULATOR = 0
    INFERENCE = 1
    LEARNING = 2
    WAITING = 3
    STARTING = 4
    CLOSING = 5


class Stop(BaseException):
    """Raised in a worker that was told to stop, so that even a long step ends and its env is closed."""


def back_off(failures: int) -> float:
    """Seconds to wait after that many failures in a row."""
    return min(0.05 * 2.0 ** min(failures - 1, 10), 10.0)


class Vitals(ctypes.Structure):
    """One worker's counters. They outlive its process, so its replacement goes on from them."""

    phase: int
    since: float
    failures_in_a_row: int
    _fields_ = (
        ("phase", ctypes.c_int64),
        ("since", ctypes.c_double),
        ("seconds", ctypes.c_double * len(Phase)),
        ("ticks", ctypes.c_int64),  # env calls that returned; while it moves, nothing hangs
        ("steps", ctypes.c_int64),
        ("sent_steps", ctypes.c_int64),
        ("task_steps", ctypes.c_int64 * MAX_TABLES),  # failed ones too
        ("lost_episodes", ctypes.c_int64),
        ("open_episodes", ctypes.c_int64),  # what a sudden death would lose
        ("failures_in_a_row", ctypes.c_int64),
        ("streak_began", ctypes.c_double),
        ("steps_before_streak", ctypes.c_int64),
        ("stopping", ctypes.c_bool),
        ("is_rebuilding", ctypes.c_bool),  # it is ending on purpose, to be replaced
    )

    def enter(self, phase: Phase) -> None:
        now = time.monotonic()
        if self.since:
            self.seconds[self.phase] += now - self.since
        self.phase, self.since = phase, now

    def move(self, seconds: float, source: Phase, target: Phase) -> None:
        """Book time to another phase afterwards, for a loop in which each `enter` would cost too much."""
        self.seconds[source] -= seconds
        self.seconds[target] += seconds

    def time_spent(self) -> tuple[float, float, float, float]:
        """Seconds in the simulator, inference, learning and waiting, up to this moment."""
        seconds = list(self.seconds)
        seconds[self.phase] += max(0.0, time.monotonic() - self.since) if self.since else 0.0
        return seconds[0] + seconds[Phase.STARTING] + seconds[Phase.CLOSING], *seconds[1:4]

    def record_rollout(self) -> None:
        self.sent_steps = self.steps

    def record_failure(self) -> None:
        if self._recovered or not self.failures_in_a_row:
            self.failures_in_a_row, self.streak_began = 0, time.monotonic()
            self.steps_before_streak = self.steps
        self.failures_in_a_row += 1

    @property
    def back_off(self) -> float:
        """None after a first failure: one that an action caused is not cured by waiting."""
        return back_off(self.failures_in_a_row - 1) if self.failures_in_a_row > 1 else 0.0

    @property
    def has_worked(self) -> bool:
        return bool(self.steps >= HEALTHY_STEPS)

    def keeps_failing(self, patience: float) -> bool:
        """Whether a streak of a few failures has lasted for `patience` seconds."""
        if self._recovered or self.failures_in_a_row < 4:
            return False
        return bool(time.monotonic() - self.streak_began >= patience)

    @property
    def _recovered(self) -> bool:
        return bool(self.steps > self.steps_before_streak)
