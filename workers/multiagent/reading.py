"""Reads the spaces of a PettingZoo env that has been reset."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from a3c.config.settings import Config
from a3c.data.gym_spaces import read_spaces
from a3c.data.spaces import Leaf, Spaces
from a3c.errors import UsageError
from a3c.multiagent.grouping import find_groups
from a3c.multiagent.joint import joint_spaces

MAX_STATE_NUMBERS = 2**17  # in one step, over all agents, since each has its own copy in learning


def read_joint_spaces(
    env: Any, config: Config, info_keys: Collection[str], *, turn_based: bool
) -> tuple[Spaces, list[str]]:
    """Also gives notes for the user. `info_keys` are those of any agent's info."""
    if not (agents := getattr(env, "possible_agents", None)):
        raise UsageError(f"{config.simulator} must list every agent that can join in its possible_agents")
    by_agent = {str(agent): _agent_spaces(env, agent, info_keys) for agent in agents}
    if len(by_agent) < len(agents):
        raise UsageError(f"the possible_agents of {config.simulator} must all differ, also as text")
    groups = find_groups(by_agent, config.groups, self_play=config.self_play)
    notes = [f"the policy {group}" for group in groups]
    state = _state_leaves(env) if config.state_critic else ()
    if len(agents) * sum(math.prod(leaf.input_shape) for leaf in state) > MAX_STATE_NUMBERS:
        state = ()
        notes.append("the env's state() is too large, so each critic sees only what its agent does")
    elif state:
        notes.append("each critic also sees the env's state()")
    if turn_based and getattr(env, "metadata", {}).get("is_parallelizable"):
        notes.append("this env has a parallel form too, which trains faster")
    return joint_spaces(groups, state, turn_based=turn_based), notes


def _agent_spaces(env: Any, agent: Any, info_keys: Collection[str]) -> Spaces:
    gym_spaces = env.observation_space(agent), env.action_space(agent)
    try:
        spaces = read_spaces(*gym_spaces)
        # An agent that joins later has shown no info yet, so any agent's mask counts for all that choose.
        return read_spaces(*gym_spaces, info_keys) if spaces.choices else spaces
    except UsageError as error:
        raise UsageError(f"the agent {agent}: {error}") from error


def _state_leaves(env: Any) -> tuple[Leaf, ...]:
    # PettingZoo's wrappers always have the method, also where the env uses that name for something else.
    if not all(callable(getattr(each, "state", None)) for each in (env, getattr(env, "unwrapped", env))):
        return ()
    try:
        state = env.state()
    except NotImplementedError:
        return ()
    if state is None:
        return ()
    try:
        space = getattr(env, "state_space", None) or Box(-np.inf, np.inf, np.asarray(state, float).shape)
        leaves = read_spaces(space, Discrete(1)).observations
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"the env's state() cannot be read ({error}); give it a state_space, or use --no-state-critic"
        ) from error
    return tuple(
        dataclasses.replace(leaf, kind="vector", high=()) if leaf.kind == "image" else leaf for leaf in leaves
    )
