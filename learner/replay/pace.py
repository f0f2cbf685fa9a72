"""Keeps the updates per env step within a band, as Reverb's rate limiter does (Cassirer et al. 2021)."""

SLACK_STEPS = 64  # how far either side may run ahead of the other before it has to wait


class Pace:
    """Each new step makes `low` updates due, and allows `high`. With both the same, the ratio is fixed.

    Nothing is saved up for long, so neither a phase of fast steps nor a resume causes a burst of updates.
    """

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high
        self._due = self._allowed = 0.0

    def add_steps(self, steps: int) -> None:
        carried = min(self._allowed, max(self._due, self._high * SLACK_STEPS, 1))
        self._allowed = carried + self._high * steps
        self._due += self._low * steps

    def add_updates(self, updates: int) -> None:
        """That are due whatever the steps."""
        self._due += updates
        self._allowed += updates

    def allow_only_what_is_due(self) -> None:
        """For the end of a run, where updates beyond that would only keep the user waiting."""
        self._allowed = min(self._allowed, self._due)

    def take_updates(self, most: float) -> int:
        updates = int(min(self._allowed, most))
        self._allowed -= updates
        self._due = max(0.0, self._due - updates)
        return updates

    @property
    def may_update(self) -> bool:
        return self._allowed >= 1

    @property
    def may_step(self) -> bool:
        """False only while a whole update is due. It is also allowed, so both sides never wait at once."""
        return self._due < max(1, self._low * SLACK_STEPS)
