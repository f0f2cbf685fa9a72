"""Notices when actors have stopped finding a rare reward."""

from a3c.data.rollout import Rollout

PATIENCE = 5  # episodes


class RewardSearch:
    """Says whether some actors should play at random, because the last episodes all paid nothing.

    One lucky episode seldom teaches the way back to its reward, so a search can begin again at any time.
    """

    def __init__(self) -> None:
        self._unpaid_episodes = 0
        self._has_seen_a_penalty = False

    def note(self, batch: Rollout) -> None:
        returns = batch.running_returns[batch.valid]  # unlike the rewards, they leave out a failure's cost
        self._has_seen_a_penalty |= bool((returns < 0).any())
        if returns.any():
            self._unpaid_episodes = 0
        else:
            self._unpaid_episodes += int(((batch.terminated | batch.truncated) & batch.valid).sum())

    @property
    def is_needed(self) -> bool:
        """Where there are penalties, an episode that pays nothing may be the best there is."""
        return self._unpaid_episodes >= PATIENCE and not self._has_seen_a_penalty
