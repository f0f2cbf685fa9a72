"""Makes a joint action from the actions of the agents whose turn it is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Group, Spaces
from a3c.multiagent.joint import AFTER, BEFORE, CHOICE, LOG_PROB, STATUS, Status, key_of, span_of
from a3c.policies.acting import ActingPolicy, Step
from a3c.policies.distributions import Noise
from a3c.policies.network_policy import NetworkPolicy


class Player(NamedTuple):
    """A policy, and the agents of a group that it acts for: all, or a slice of them."""

    policy: ActingPolicy
    group: Group
    agents: slice = slice(None)


class JointStep:
    """A joint action and recurrent state in the making, for N envs. Several lineups may each fill a part."""

    def __init__(self, spaces: Spaces, observations: Arrays, state: Array | None) -> None:
        self.observations, status = observations, observations[STATUS]
        self.turns = status[:, :, Status.TURN] > 0
        self.actions = np.zeros((len(status), *spaces.actions[0].shape), np.float32)
        self.memory = None  # [N, agents, 2, S]
        if state is not None and state.size:
            self.memory = state.reshape(*self.turns.shape, 2, -1).copy()

    def result(self) -> Step:
        count = len(self.actions)
        state = None if self.memory is None else self.memory.reshape(count, -1)
        log_probs = self.actions[:, :, LOG_PROB].sum(axis=1, keepdims=True)
        return Step(self.actions.reshape(count, -1), log_probs, state)


class Lineup(ActingPolicy):
    """Acts for all agents. Those of one player go through its policy in one pass, across all envs."""

    def __init__(self, spaces: Spaces, players: Iterable[Player], state_size: int = 0) -> None:
        self.spaces, self.state_size = spaces, state_size
        self._players = [
            (
                player,
                span_of(spaces, player.group),
                {name: key_of(player.group.name, name) for name in player.group.spaces.array_types()},
            )
            for player in players
        ]

    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        step = self.begin_step(observations, state)
        self.fill(step, step.turns, rng)
        return step.result()

    def begin_step(self, observations: Arrays, state: Array | None) -> JointStep:
        if state is None and self.state_size:
            state = np.zeros((len(observations[STATUS]), self.state_size), np.float32)
        return JointStep(self.spaces, observations, state)

    def reset(self, envs: Iterable[int]) -> None:
        envs = list(envs)
        for player, _, _ in self._players:
            player.policy.reset(envs)

    def fill(self, step: JointStep, turns: Array, rng: Noise | None) -> None:
        """Acts for the agents that the `[N, agents]` flags mark."""
        for (policy, _, own), span, keys in self._players:
            envs, members = turns[:, span][:, own].nonzero()
            if not len(envs):
                continue
            if own.start:
                members += own.start
            seen = {name: step.observations[key][envs, members] for name, key in keys.items()}
            agents, before = members + span.start, None
            if step.memory is not None:
                before = step.memory[envs, agents, AFTER]
                before[step.observations[STATUS][envs, agents, Status.FIRST] > 0] = 0
            actions, outputs, after = policy.step(seen, before, rng)
            step.actions[envs, agents, CHOICE : CHOICE + actions.shape[1]] = actions
            if isinstance(policy, NetworkPolicy):
                step.actions[envs, agents, LOG_PROB] = policy.distribution(outputs, seen).log_prob(actions)
            if step.memory is not None:
                step.memory[envs, agents, BEFORE], step.memory[envs, agents, AFTER] = before, after
