"""Who plays in an evaluation, and whose return is its score."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Spaces
from a3c.multiagent.grouping import agents_of, find_agents
from a3c.multiagent.joint import STATUS, Status, key_of, outcomes, side_flags
from a3c.multiagent.lineup import Lineup
from a3c.policies.acting import ActingPolicy, Step
from a3c.policies.distributions import Noise


@dataclass(frozen=True)
class Score:
    """Of one episode. With several agents, `total` is the mean of the returns in `by_agent`."""

    total: float
    by_agent: dict[str, float] = field(default_factory=dict)
    outcome: float | None = None  # against the opponent's best side: 1 for a win, 0.5 for a draw, else 0
    is_absent: bool = False  # none of the agents to score joined, so the episode says nothing


class Entrant:
    """A policy in an env with one agent."""

    def __init__(self, policy: ActingPolicy, spaces: Spaces) -> None:
        self.policy, self.spaces = policy, spaces

    def begin(self, episode: int, rng: np.random.Generator) -> None:
        """Called before each try at an episode."""

    def score(self, rewards: float, last: Arrays) -> Score:
        """From the sum of the env's rewards, and its last observation in the first row."""
        return Score(rewards)

    def view(self, observations: Arrays) -> tuple[Spaces, Arrays]:
        """What the agent sees, in the first row, for a video of an env that draws nothing."""
        return self.spaces, observations


class Match(Entrant, ActingPolicy):
    """Several agents. With an opponent, the run's policies take each side in turn, and it plays the rest.

    The opponent always samples its actions, or a game without chance would be the same in every episode.
    """

    def __init__(self, own: Lineup, opponent: Lineup | None, agent: str | None) -> None:
        super().__init__(self, own.spaces)
        self._own, self._opponent, self._names = own, opponent, agents_of(own.spaces)
        self._group, scored = find_agents(own.spaces, agent) if agent else (own.spaces.groups[0], self._names)
        self._is_scored = np.isin(self._names, scored)
        self._shown = self._group.agents.index(scored[0])
        self._sides = [np.ones(len(self._names), bool)]
        if opponent:
            self._sides = [side for side in side_flags(own.spaces) if (side & self._is_scored).any()]

    def begin(self, episode: int, rng: np.random.Generator) -> None:
        self._is_own, self._rng = self._sides[episode % len(self._sides)], rng
        self._opponents_state: Array | None = None

    def reset(self, envs: Iterable[int]) -> None:
        if self._opponent:
            self._opponent.reset(envs)

    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        step = self._own.begin_step(observations, state)
        self._own.fill(step, step.turns & self._is_own, rng)
        if self._opponent:
            theirs = self._opponent.begin_step(observations, self._opponents_state)
            self._opponent.fill(theirs, step.turns & ~self._is_own, self._rng)
            step.actions += theirs.actions
            self._opponents_state = theirs.result().state
        return step.result()

    def score(self, rewards: float, last: Arrays) -> Score:
        status = last[STATUS][0]
        counted = np.flatnonzero(self._is_own & self._is_scored & (status[:, Status.HAS_JOINED] > 0))
        by_agent = {self._names[agent]: float(status[agent, Status.RETURN]) for agent in counted}
        if not by_agent:
            return Score(0.0, is_absent=True)
        outcome = min(outcomes(status, self._is_own, side_flags(self.spaces)), default=None)
        return Score(statistics.fmean(by_agent.values()), by_agent, outcome)

    def view(self, observations: Arrays) -> tuple[Spaces, Arrays]:
        name, spaces = self._group.name, self._group.spaces
        return spaces, {own: observations[key_of(name, own)][:, self._shown] for own in spaces.array_types()}
