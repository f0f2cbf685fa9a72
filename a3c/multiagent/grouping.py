"""Which agents share a policy, and which are on one side."""

import fnmatch
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from a3c.data.spaces import Group, Spaces
from a3c.errors import UsageError, unknown


def kind_of(agent: str) -> str:
    """Its name without the number: red for red_0."""
    return re.sub(r"[\s_-]*\d+$", "", agent) or "agent"


def find_groups(spaces: Mapping[str, Spaces], given: Sequence[str], *, self_play: bool) -> tuple[Group, ...]:
    """`spaces` are by agent, and `given` is the setting `groups`. Agents that it leaves out go by kind.

    In self-play one policy takes every seat that it can, so there only the spaces count.
    """
    named = _given_groups(list(spaces), given)
    taken = {agent for _, agents in named for agent in agents}
    rest = [agent for agent in spaces if agent not in taken]
    for agents in _gathered(rest, lambda agent: (spaces[agent], self_play or kind_of(agent))):
        kinds = {kind_of(agent) for agent in agents}
        name = kind_of(agents[0]) if len(kinds) == 1 else "player"
        is_in_use = name in dict(named) or (name in spaces and name not in agents)
        named.append((agents[0] if is_in_use else name, agents))
    for name, agents in named:
        _check_group(name, agents, spaces, [other for other, _ in named])
    return tuple(Group(name, tuple(agents), spaces[agents[0]]) for name, agents in named)


def agents_of(spaces: Spaces) -> list[str]:
    """In the order of the joint arrays."""
    return [agent for group in spaces.groups for agent in group.agents]


def sides_of(spaces: Spaces) -> list[list[str]]:
    """Each kind is a side. If all agents are of one kind, each plays for itself."""
    agents = agents_of(spaces)
    by_kind = _gathered(agents, kind_of)
    return by_kind if len(by_kind) > 1 else [[agent] for agent in agents]


def find_agents(spaces: Spaces, name: str) -> tuple[Group, tuple[str, ...]]:
    """The group and the agents that an agent's id, or a policy's name, stands for."""
    if not spaces.groups:
        raise UsageError(f"this policy was trained on an env with one agent, so it has no agent {name!r}")
    for group in spaces.groups:
        if name in group.agents:
            return group, (name,)
        if name == group.name:
            return group, group.agents
    raise unknown("agent", name, [*(group.name for group in spaces.groups), *agents_of(spaces)])


def _gathered(agents: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    found: dict[Hashable, list[str]] = {}
    for agent in agents:
        found.setdefault(key(agent), []).append(agent)
    return list(found.values())


def _given_groups(agents: list[str], given: Sequence[str]) -> list[tuple[str, list[str]]]:
    groups: list[tuple[str, list[str]]] = []
    seen: set[str] = set()
    for text in given:
        name, has_name, patterns = text.rpartition("=")
        matched = _matching(agents, patterns)
        if twice := [agent for agent in matched if agent in seen]:
            raise UsageError(f"--group {text}: {twice[0]} is in another group already")
        seen.update(matched)
        if has_name:
            groups.append((name.strip(), matched))
        else:
            groups += [(agent, [agent]) for agent in matched]
    return groups


def _matching(agents: list[str], patterns: str) -> list[str]:
    matched: set[str] = set()
    for pattern in map(str.strip, patterns.strip(", ").split(",")):
        own = [agent for agent in agents if agent == pattern or fnmatch.fnmatchcase(agent, pattern)]
        if not own:
            raise UsageError(f"--group: {unknown('agent', pattern, agents)}")
        matched.update(own)
    return [agent for agent in agents if agent in matched]


def _check_group(name: str, agents: list[str], spaces: Mapping[str, Spaces], names: list[str]) -> None:
    if not name:
        raise UsageError("--group needs a name before its =")
    if names.count(name) > 1 or (name in spaces and name not in agents):
        raise UsageError(f"--group: the name {name} is that of another group, or of an agent outside it")
    for agent in agents:
        if difference := spaces[agent].difference(spaces[agents[0]]):
            raise UsageError(f"--group {name}: {agent} has other spaces than {agents[0]}: {difference}")
