"""An actor's side of self-play. For the pool and the rating, see learner/multiagent/pool.py."""

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.multiagent.combined import CombinedNetworks, CombinedNormalizers
from a3c.multiagent.joint import PLAYER, STATUS, Status, side_flags
from a3c.multiagent.policy import JointPolicy
from a3c.policies.acting import ActingPolicy, Step
from a3c.policies.distributions import Noise

OPPONENT = "opponent"  # among the values that come with the weights: the number of the version behind them
SHARE_AGAINST_ITSELF = 0.5


class SelfPlayPolicy(ActingPolicy):
    """In each episode, the newest policy plays every side, or one side against an earlier version.

    The learner publishes one version from its pool behind its own weights, so a host never needs the whole
    pool. An episode keeps the version that it began with.
    """

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.spaces, self._config = spaces, config
        self._newest, self._offered = JointPolicy(config, spaces), JointPolicy(config, spaces)
        self.head, self.layout = self._newest.head, self._newest.layout
        networks = {"0/": self._newest.network, "1/": self._offered.network}
        self.network = CombinedNetworks(networks, self._newest.state_size)
        self.normalizer = CombinedNormalizers([self._newest.normalizer, self._offered.normalizer])
        self._sides = side_flags(spaces)
        self._players: Array = np.zeros(0, np.int64)  # [N, agents]: 0 for the newest, or a version's number
        self._opponents: dict[int, JointPolicy] = {}

    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        assert rng, "only training plays the pool, and it samples"
        step = self._newest.begin_step(observations, state)
        if self._players.shape != step.turns.shape:
            self._players = np.zeros(step.turns.shape, np.int64)
        for env in observations[STATUS][:, 0, Status.IS_START].nonzero()[0].tolist():
            self._seat(env, *rng.random(size=(2,)).tolist())
        step.actions[:, :, PLAYER] = self._players
        for number in sorted(set(self._players[step.turns].tolist())):
            player = self._opponents[number] if number else self._newest
            player.fill(step, step.turns & (self._players == number), rng)
        return step.result()

    def _seat(self, env: int, for_opponent: float, for_side: float) -> None:
        """The last two arguments are random numbers from 0 to 1."""
        self._players[env] = 0
        if for_opponent < SHARE_AGAINST_ITSELF:
            return
        number = int(self.head.actor_values[OPPONENT])
        if number not in self._opponents:
            self._opponents[number] = self._spare_policy()
            self._opponents[number].copy_from(self._offered)
        own = self._sides[int(for_side * len(self._sides)) % len(self._sides)]
        self._players[env, ~own] = number

    def _spare_policy(self) -> JointPolicy:
        """One that no episode uses any more, since building one takes far longer than loading it."""
        for number in self._opponents:
            if number not in self._players:
                return self._opponents.pop(number)
        return JointPolicy(self._config, self.spaces)
