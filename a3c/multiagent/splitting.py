"""Takes a joint rollout apart, into an ordinary one for each policy, with a column for each env and agent.

A move becomes a step when it closes: at the same agent's next turn, or as that leaves. Its reward is all that
the agent got in between. So columns differ in length, and are padded with steps that are not valid.
"""

from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.rollout import Rollout
from a3c.data.spaces import Group, Spaces
from a3c.errors import ProtocolError
from a3c.journal.step import End
from a3c.multiagent.joint import (
    AFTER,
    BEFORE,
    CHOICE,
    LOG_PROB,
    MOVES,
    PLAYER,
    STATE,
    STATUS,
    Status,
    key_of,
    span_of,
)


class Columns(NamedTuple):
    """Where in a joint rollout the C columns of one policy's rollout come from. The longest has K steps."""

    envs: Array  # [C]
    agents: Array  # [C]
    times: Array  # [K + 1, C]; past its last step, a column repeats that one's time
    is_padding: Array  # [K + 1, C]


class JointRollout:
    """Works out what became of each agent in each joint step. Its own arrays are `[T, B, agents, ...]`."""

    def __init__(self, rollout: Rollout, spaces: Spaces) -> None:
        self._rollout, self._spaces = rollout, spaces
        self._final_rows = np.cumsum(rollout.truncated.T).reshape(rollout.truncated.T.shape).T - 1
        self._before = rollout.observations[STATUS][:-1]
        self._after = self._successors(STATUS, *np.indices(rollout.valid.shape))
        self._acted = self._before[..., Status.TURN] > 0
        self._actions = rollout.actions.reshape(*self._acted.shape, -1)
        self._moves = np.where(self._acted[..., None], self._actions, rollout.observations[MOVES][:-1])
        is_open = self._acted | (self._before[..., Status.WAITING] > 0)
        is_open &= self._moves[..., PLAYER] == 0
        self._closed = is_open & (self._after[..., Status.WAITING] == 0) & rollout.valid[..., None]
        # An open move is cut if its episode breaks off. The move before it then bootstraps from it.
        self._cut = is_open & ~self._closed & rollout.ends[..., None]

    def finished(self) -> tuple[Array, Array]:
        """The last STATUS, and each agent's PLAYER, of the episodes that were played to their end."""
        is_under_way = self._after[..., [Status.TURN, Status.WAITING]].any(axis=(2, 3))
        ends = self._rollout.truncated & ~is_under_way
        return self._after[ends], self._actions[ends][..., PLAYER]

    def of_group(self, group: Group) -> Rollout | None:
        """None if its agents have no step here. The env's state is among the observations."""
        if not (columns := self._columns(group)):
            return None
        envs, agents, times, is_padding = columns
        at = times[:-1], envs, agents
        valid = self._closed[at] & ~is_padding[:-1]
        after, moves, joint = self._after[at], self._moves[at], self._rollout
        terminated = valid & (after[..., Status.END] == End.TERMINATED)
        is_over = (after[..., Status.END] != End.NONE) | joint.truncated[times[:-1], envs]
        truncated = valid & is_over & ~terminated
        # A failure is laid to the moves that the env failed on, and not to earlier ones that were waiting.
        failed = (joint.terminated & ~joint.valid)[times[:-1], envs] & self._acted[at] & ~is_padding[:-1]
        observations, finals = self._observations(group, columns, truncated)
        return Rollout(
            observations=observations,
            final_observations=finals,
            state=self._first_states(times[0], envs, agents),
            actions=moves[..., CHOICE : CHOICE + group.spaces.action_size],
            log_probs=moves[..., LOG_PROB],
            rewards=np.where(valid, after[..., Status.REWARD], 0).astype(np.float32),
            running_returns=np.where(valid, after[..., Status.RUNNING_RETURN], 0).astype(np.float32),
            terminated=terminated | failed,
            truncated=truncated,
            valid=valid,
        )

    def _columns(self, group: Group) -> Columns | None:
        span = span_of(self._spaces, group)
        is_step = (self._closed | self._cut)[:, :, span]
        envs, members = is_step.any(axis=0).nonzero()
        if not len(envs):
            return None
        is_step = is_step[:, envs, members]
        counts = is_step.sum(axis=0)
        rows, steps_first = np.arange(counts.max() + 1)[:, None], np.argsort(~is_step, axis=0, kind="stable")
        times = steps_first[np.minimum(rows, counts - 1), np.arange(len(envs))]
        return Columns(envs, members + span.start, times, rows >= counts)

    def _observations(self, group: Group, columns: Columns, truncated: Array) -> tuple[Arrays, Arrays]:
        """Those of the steps, and the final ones of the truncated steps."""
        envs, agents, times, is_padding = columns
        observations, finals = {}, {}
        cut, cut_rows = truncated.T.nonzero()
        for name, (key, own) in self._sources(group, agents).items():
            last = self._successors(key, times[-1], envs, own)
            observations[name] = self._rollout.observations[key][times, envs, own]
            observations[name][is_padding] = last[is_padding.nonzero()[1]]
            finals[name] = self._successors(key, times[cut_rows, cut], envs[cut], own[cut])
        return observations, finals

    def _sources(self, group: Group, agents: Array) -> dict[str, tuple[str, Array]]:
        """For each array of the group's rollout: its key in the joint one, and each column's row there."""
        members = agents - span_of(self._spaces, group).start
        sources = {name: (key_of(group.name, name), members) for name in group.spaces.array_types()}
        for leaf in self._spaces.state:
            key = key_of(STATE, leaf.name)
            sources[key] = key, agents if self._spaces.turn_based else np.zeros_like(agents)
        return sources

    def _successors(self, key: str, times: Array, envs: Array, *rows: Array) -> Array:
        """What these joint steps led to, which after an episode's end is not the next observation."""
        rollout = self._rollout
        found: Array = rollout.observations[key][times + 1, envs, *rows]
        ends = rollout.truncated[times, envs]
        finals = self._final_rows[times, envs][ends]
        found[ends] = rollout.final_observations[key][finals, *(own[ends] for own in rows)]
        return found

    def _first_states(self, times: Array, envs: Array, agents: Array) -> Array:
        """A first step that is no first move belongs to the episode in which the rollout began."""
        state = self._rollout.state
        memory = state.reshape(
            len(state), self._acted.shape[2], 2, state.shape[1] // (2 * self._acted.shape[2])
        )
        was_waiting = self._before[0, envs, agents, Status.WAITING] > 0
        states: Array = memory[envs, agents, np.where(was_waiting, BEFORE, AFTER)]
        states[self._before[times, envs, agents, Status.FIRST] > 0] = 0
        return states


def check_choices(rollout: Rollout, spaces: Spaces) -> None:
    """What `Rollout.check` cannot see in a joint action."""
    taken = rollout.actions.reshape(*rollout.valid.shape, *spaces.actions[0].shape)
    for actions in (taken, rollout.observations[MOVES]):
        for group in spaces.groups:
            choices = group.spaces.choices
            indices = actions[:, :, span_of(spaces, group), CHOICE : CHOICE + len(choices)]
            if ((indices < 0) | (indices >= choices) | (indices != np.floor(indices))).any():
                raise ProtocolError(f"an action of the policy {group.name} is outside its space")
