"""How an env with several agents looks to the rest of a3c: as one env, with joint observations and actions.

So journals, recovery, rollouts and the protocol need to know nothing of agents. A joint observation holds:

    each group's arrays   a row per agent: what it sees at its turn, and until its next, what it last acted on
    STATUS                a row per agent, with the columns of `Status`
    MOVES                 each agent's row of the joint action at its latest turn
    the state's arrays    one row; or if agents take turns, a row per agent, kept as its observation is

A move that still waits for its reward is thus whole in every observation, whichever rollout it was made in.
A joint episode always ends as truncated, since only then is its last observation kept.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import MASK, Group, Leaf, Spaces
from a3c.multiagent.grouping import agents_of, sides_of

STATUS, MOVES, STATE = "(status)", "(moves)", "(state)"
# The columns of a joint action, which has a row per agent. PLAYER is 0, or the number of an earlier version.
LOG_PROB, PLAYER, CHOICE = range(3)
# The joint recurrent state has two rows per agent: from before its latest move, and from after it.
BEFORE, AFTER = range(2)


class Status:
    """The columns of a joint observation's STATUS."""

    TURN = 0  # the agent acts on this observation
    WAITING = 1  # it has moved, and its next turn or its end has not come
    FIRST = 2  # that turn, or that move, is its first since it joined
    END = 3  # an `End`, in the observation with which it left
    REWARD = 4  # since its latest move
    RUNNING_RETURN = 5  # discounted, as in a `Rollout`
    RETURN = 6  # of the episode so far
    HAS_JOINED = 7  # at any time in this episode
    IS_START = 8  # the observation is a reset's
    COLUMNS = 9


def key_of(owner: str, name: str) -> str:
    """Under which a joint observation has the array `name` of a group, or of STATE."""
    return f"{owner}/{name}"


def joint_spaces(groups: Sequence[Group], state: tuple[Leaf, ...], *, turn_based: bool) -> Spaces:
    count = sum(len(group.agents) for group in groups)
    width = CHOICE + max(group.spaces.action_size for group in groups)
    leaves = [
        Leaf((STATUS,), "vector", (count, Status.COLUMNS), "float64"),
        Leaf((MOVES,), "vector", (count, width), "float32"),
        *(_stacked(STATE, leaf, count if turn_based else 1) for leaf in state),
    ]
    for group in groups:
        own = list(group.spaces.observations)
        if group.spaces.mask != "none":
            own.append(Leaf((MASK,), "vector", (sum(group.spaces.choices),), "bool"))
        leaves += [_stacked(group.name, leaf, len(group.agents)) for leaf in own]
    size = count * width
    action = Leaf((), "vector", (count, width), "float32", (-np.inf,) * size, (np.inf,) * size)
    with_state = [
        dataclasses.replace(group, spaces=dataclasses.replace(group.spaces, state=state)) for group in groups
    ]
    return Spaces(tuple(leaves), (action,), groups=tuple(with_state), turn_based=turn_based, state=state)


def without_state(spaces: Spaces) -> Spaces:
    """All that acting depends on."""
    return joint_spaces(spaces.groups, (), turn_based=spaces.turn_based)


def span_of(spaces: Spaces, group: Group) -> slice:
    """Its agents' rows among those of all agents."""
    start = agents_of(spaces).index(group.agents[0])
    return slice(start, start + len(group.agents))


def side_flags(spaces: Spaces) -> Array:
    """`[sides, agents]`: who is on which."""
    return np.array([np.isin(agents_of(spaces), side) for side in sides_of(spaces)])


def outcomes(status: Array, is_own: Array, sides: Array) -> list[float]:
    """Against each other side that joined: 1 for a higher mean return, 0.5 for the same, 0 for a lower."""
    returns, has_joined = status[:, Status.RETURN], status[:, Status.HAS_JOINED] > 0
    own, results = returns[has_joined & is_own], []
    for side in sides:
        if len(own) and len(others := returns[has_joined & side & ~is_own]):
            is_draw = np.isclose(own.mean(), others.mean(), rtol=1e-9, atol=0)
            results.append(0.5 if is_draw else float(own.mean() > others.mean()))
    return results


def _stacked(owner: str, leaf: Leaf, rows: int) -> Leaf:
    path, shape = (key_of(owner, leaf.name),), (rows, *leaf.shape)
    if leaf.kind == "discrete":
        return Leaf(path, "discrete", shape, leaf.dtype, leaf.low * rows, leaf.high * rows)
    return Leaf(path, "vector", shape, leaf.dtype)
