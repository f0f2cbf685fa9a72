"""PettingZoo's two APIs. Neither needs the package, so an env that only behaves like one works too."""

import contextlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.journal.step import End
from a3c.workers.envs.results import read_info, read_reward
from a3c.workers.multiagent.joint_env import JointEnv


def has_several_agents(env: Any) -> bool:
    """There, the spaces are methods that take an agent."""
    return not isinstance(env, gym.Env | VectorEnv) and callable(getattr(env, "action_space", None))


def as_joint_env(env: Any, config: Config) -> JointEnv:
    kind = TurnBasedEnv if hasattr(env, "agent_iter") else ParallelEnv
    return kind(env, config)


class ParallelEnv(JointEnv):
    """All agents that are present act in each step."""

    turn_based = False

    def _reset(self, seed: int | None) -> None:
        observations, infos = _dicts(self.pettingzoo.reset(seed=seed), "reset", ("observations", "infos"))
        self._begin_episode([infos.get(own) for own in self.pettingzoo.agents])
        self._give_turns(observations, infos)
        self._joint.show_state(0, self.pettingzoo)

    def _step(self, actions: dict[Any, Any]) -> None:
        env, joint = self.pettingzoo, self._joint
        names = "observations", "rewards", "terminations", "truncations", "infos"
        observations, rewards, terminations, truncations, infos = _dicts(env.step(actions), "step", names)
        for own, reward in rewards.items():
            if own in self._indices:
                joint.pay(self._indices[own], read_reward(reward))
        present, ended = set(env.agents), {}
        for own in actions:
            if truncations.get(own) and not terminations.get(own):
                ended[own] = End.TRUNCATED
            elif terminations.get(own) or own not in present:
                ended[own] = End.TERMINATED
        for own, kind in ended.items():
            self._last_infos[own] = info = read_info(infos.get(own))
            if kind is End.TRUNCATED and own in observations:
                joint.show(self._indices[own], observations[own], info)
            joint.end(self._indices[own], kind)
        # Some envs leave `agents` as it is when the episode ends.
        goes_on = any(not (terminations.get(own) or truncations.get(own)) for own in present)
        if goes_on:
            self._give_turns(observations, infos)
            joint.show_state(0, env)
        elif End.TRUNCATED in ended.values():
            with contextlib.suppress(Exception):  # many have no state once all have left; the last will do
                joint.show_state(0, env)

    def _give_turns(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        for own in self.pettingzoo.agents:
            agent = self._index_of(own)
            if own not in observations:
                raise UsageError(f"the agent {own!r} is among the env's agents, but got no observation")
            self._last_infos[own] = info = read_info(infos.get(own))
            self._joint.show(agent, observations[own], info)
            self._joint.give_turn(agent)


class TurnBasedEnv(JointEnv):
    """One agent acts in each step. One that has ended is stepped with None, which does not count."""

    turn_based = True

    def _reset(self, seed: int | None) -> None:
        self.pettingzoo.reset(seed=seed)
        self._begin_episode(list(self.pettingzoo.infos.values()))
        self._go_to_next_turn()

    def _step(self, actions: dict[Any, Any]) -> None:
        self.pettingzoo.step(*actions.values())
        self._go_to_next_turn()

    def _cut(self, agent: int) -> None:
        env, own = self.pettingzoo, self.ids[agent]
        if own in env.agents:
            self._joint.pay(agent, read_reward(env._cumulative_rewards[own]))
            self._show(agent, env.observe(own), env.infos[own])
        if own not in env.agents or env.terminations[own]:
            self._joint.end(agent, End.TERMINATED)

    def _go_to_next_turn(self) -> None:
        env, joint = self.pettingzoo, self._joint
        for _ in range(len(self.ids) + 1):
            if not env.agents:
                return
            agent = self._index_of(own := env.agent_selection)
            observation, reward, terminated, truncated, info = env.last()
            joint.pay(agent, read_reward(reward))
            if not terminated:  # what an agent sees as it terminates is never used, so it may be anything
                self._show(agent, observation, info)
            if not (terminated or truncated):
                joint.give_turn(agent)
                return
            self._last_infos[own] = read_info(info)
            joint.end(agent, End.TERMINATED if terminated else End.TRUNCATED)
            env.step(None)
        raise UsageError("an agent that has ended must leave the env's agents when it is stepped with None")

    def _show(self, agent: int, observation: Any, info: Any) -> None:
        self._last_infos[self.ids[agent]] = info = read_info(info)
        self._joint.show(agent, observation, info)
        self._joint.show_state(agent, self.pettingzoo)


def _dicts(result: Any, method: str, names: tuple[str, ...]) -> Any:
    is_whole = isinstance(result, tuple | list) and len(result) == len(names)
    if not (is_whole and all(isinstance(part, Mapping) for part in result)):
        raise UsageError(
            f"a parallel env's {method}() must return ({', '.join(names)}), each a dict by agent"
        )
    return result
