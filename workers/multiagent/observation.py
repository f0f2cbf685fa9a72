"""Keeps the joint observation of one env up to date. a3c/multiagent/joint.py says what it holds."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.config.settings import Config
from a3c.data.masks import NOTHING_LEGAL, leaves_nothing_legal, mask_is_late
from a3c.data.observations import ObservationBuffer
from a3c.data.spaces import MASK, Spaces
from a3c.errors import UsageError
from a3c.journal.running_returns import RewardHistory, without_outliers
from a3c.journal.step import MAX_REWARD, End
from a3c.multiagent.grouping import agents_of
from a3c.multiagent.joint import MOVES, STATE, STATUS, Status, key_of

log = logging.getLogger(__name__)


class JointObservation:
    """Is told what happens to each agent. Agents go by their index in the joint arrays."""

    def __init__(self, spaces: Spaces, config: Config) -> None:
        self._config, self._names = config, agents_of(spaces)
        self._all = ObservationBuffer(spaces, 1)
        self.arrays = {name: array[0] for name, array in self._all.arrays.items()}
        self.status = self.arrays[STATUS]
        self._rows = [
            (group.spaces, buffer, row)
            for group in spaces.groups
            for buffer in [self._buffer_for(group.name, group.spaces)]
            for row in range(len(group.agents))
        ]
        self._state = self._buffer_for(STATE, Spaces(spaces.state, spaces.actions)) if spaces.state else None
        self._history = RewardHistory(0.0, 0.0)
        self._warned_of: set[str] = set()

    @property
    def mean_return(self) -> float:
        """Of the agents that have joined the episode."""
        returns = [row[Status.RETURN] for row in self.status.tolist() if row[Status.HAS_JOINED]]
        return float(sum(returns) / max(1, len(returns)))

    def having(self, column: int) -> list[int]:
        """The agents for which this flag of the status is set."""
        return list(self.status[:, column].nonzero()[0].tolist())

    def begin_episode(self) -> None:
        self._all.clear(0)
        self.status[:, Status.IS_START] = 1

    def note_moves(self, agents: list[int], action: Array) -> None:
        status, moves = self.status, self.arrays[MOVES]
        status[:, Status.END] = status[:, Status.IS_START] = 0
        for agent in agents:
            moves[agent] = action[agent]
            status[agent, Status.TURN] = status[agent, Status.REWARD] = 0
            status[agent, Status.WAITING] = 1

    def pay(self, agent: int, reward: float) -> None:
        if not abs(reward) < MAX_REWARD:  # written so that NaN counts as too large
            raise FloatingPointError(f"the agent {self._names[agent]} got a reward of {reward}")
        self.status[agent, Status.REWARD] += reward
        self.status[agent, Status.RETURN] += reward

    def show(self, agent: int, observation: Any, info: Mapping[str, Any]) -> None:
        spaces, buffer, row = self._rows[agent]
        try:
            buffer.write(row, observation, info)
        except UsageError as error:
            raise UsageError(f"the agent {self._names[agent]}: {error}") from error
        if info and spaces.choices and (warning := mask_is_late(spaces, info)):
            self._warn_once(warning)

    def show_state(self, row: int, env: Any) -> None:
        if not self._state:
            return
        try:
            self._state.write(row, env.state(), {})
        except UsageError as error:
            raise UsageError(f"the env's state(): {error}; mend it, or use --no-state-critic") from error

    def give_turn(self, agent: int) -> None:
        """After `show`."""
        status = self.status[agent]
        is_first = not status[Status.WAITING]
        self._close_move(status)
        status[Status.TURN], status[Status.FIRST] = 1, is_first
        spaces, buffer, row = self._rows[agent]
        if spaces.mask != "none" and not _allows_a_choice(spaces, buffer.arrays[MASK][row]):
            self._warn_once(NOTHING_LEGAL)

    def end(self, agent: int, kind: End) -> None:
        """After a truncation, the agent's value is taken from what it was shown last."""
        status = self.status[agent]
        self._close_move(status)
        status[Status.TURN], status[Status.END] = 0, kind

    def _close_move(self, status: Array) -> None:
        status[Status.HAS_JOINED] = 1
        if not status[Status.WAITING]:
            return
        status[Status.WAITING] = 0
        before = 0.0 if status[Status.FIRST] else self._config.gamma * status[Status.RUNNING_RETURN]
        status[Status.RUNNING_RETURN] = before + self._as_it_sets_the_scale(float(status[Status.REWARD]))

    def _as_it_sets_the_scale(self, reward: float) -> float:
        if self._config.clip_rewards:
            return min(max(reward, -1.0), 1.0)
        if abs(reward) <= self._history.usual and not self._history.recent_outliers:
            return reward
        usual, self._history = without_outliers(np.array([reward]), self._history)
        return float(usual[0])

    def _buffer_for(self, owner: str, spaces: Spaces) -> ObservationBuffer:
        arrays = {name: self.arrays[key_of(owner, name)] for name in spaces.array_types()}
        return ObservationBuffer(spaces, len(next(iter(arrays.values()))), arrays)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned_of:
            self._warned_of.add(warning)
            log.warning("%s", warning)


def _allows_a_choice(spaces: Spaces, mask: Array) -> bool:
    if len(spaces.choices) == 1:  # much the quicker way
        return bool(np.count_nonzero(mask))
    return not leaves_nothing_legal(spaces, mask)
