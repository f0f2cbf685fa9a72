"""PettingZoo envs whose returns are known."""

import itertools
import os
import time
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Move(NamedTuple):
    """A step of one agent, as the env itself knows it. No two observations are alike."""

    agent: str
    seen: int
    action: int
    reward: float
    end: str
    next_seen: int | None
    state: int


class Scripted:
    """Agents join, leave and are paid at random. `moves` has every move of any instance that has closed."""

    metadata: ClassVar = {}
    possible_agents = ("red_0", "red_1", "blue_0")
    state_space = spaces.Box(0, np.inf, (1,))
    moves: ClassVar = []
    totals: ClassVar = []  # each episode's returns by agent
    counter = itertools.count(1)

    def __init__(self, fail_at=None):
        self.fail_at = fail_at

    def observation_space(self, agent):
        return spaces.Box(0, np.inf, (1 if "red" in agent else 2,))

    def action_space(self, agent):
        return spaces.Discrete(3 if "red" in agent else 2, start=5)

    def state(self):
        return np.float32([self.clock])

    def begin(self, seed):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.clock, self.open, self.shown = ["red_0", "blue_0"], 0, {}, {}
        self.returns = dict.fromkeys(self.agents, 0.0)

    def show(self, agent):
        self.shown[agent] = next(self.counter)
        return np.full(self.observation_space(agent).shape, self.shown[agent], np.float32)

    def info(self, agent):
        return {"action_mask": np.int8([1, 0, 1] if "red" in agent else [1, 1])}

    def move(self, actions):
        if self.clock == self.fail_at:
            raise RuntimeError("the simulator failed")
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action) and self.info(agent)["action_mask"][action - 5]
            self.open[agent] = Move(agent, self.shown[agent], action - 5, 0.0, "", None, self.clock)
        self.clock += 1

    def pay(self, agent):
        reward = float(self.rng.integers(-3, 4))
        self.returns[agent] += reward
        if agent in self.open:
            self.open[agent] = self.open[agent]._replace(reward=self.open[agent].reward + reward)
        return reward

    def draw_end(self):
        chances = [0.8, 0.1, 0.1] if self.clock < 12 else [0, 0, 1]
        return str(self.rng.choice(["", "terminated", "truncated"], p=chances))

    def close_move(self, agent, end):
        if move := self.open.pop(agent, None):
            self.moves.append(
                move._replace(end=end, next_seen=None if end == "terminated" else self.shown[agent])
            )

    def newcomers(self, besides):
        absent = [agent for agent in self.possible_agents if agent not in besides]
        joining = [agent for agent in absent if self.clock < 10 and self.rng.random() < 0.3]
        for agent in joining:
            self.returns.setdefault(agent, 0.0)
        return joining


class AtOnce(Scripted, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed)
        return {a: self.show(a) for a in self.agents} | {"common": 1}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.move(actions)
        rewards, ends = {a: self.pay(a) for a in self.agents}, {a: self.draw_end() for a in self.agents}
        ends |= dict.fromkeys(self.newcomers(self.agents), "")
        observations = {agent: self.show(agent) for agent in ends}
        for agent, end in ends.items():
            self.close_move(agent, end)
        self.agents = [agent for agent, end in ends.items() if not end]
        if not self.agents:
            self.totals.append(self.returns)
        flags = ({a: end == kind for a, end in ends.items()} for kind in ("terminated", "truncated"))
        return observations, rewards, *flags, {agent: self.info(agent) for agent in ends}


class InTurns(Scripted, AECEnv):
    """An agent may also move twice in a row."""

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations, self.infos = (
            {},
            {},
            {},
            {},
            {},
        )
        for agent in self.agents:
            self.enter(agent)
        self.agent_selection = self.agents[0]

    def enter(self, agent):
        self.rewards[agent] = self._cumulative_rewards[agent] = 0.0
        self.terminations[agent] = self.truncations[agent] = False
        self.infos[agent] = self.info(agent)

    def observe(self, agent):
        observation = self.show(agent)
        end = "truncated" if self.truncations[agent] else ""
        self.close_move(agent, "terminated" if self.terminations[agent] else end)
        return observation

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            assert action is None
            self.agents.remove(agent)
        else:
            self.move({agent: action})
            self._cumulative_rewards[agent] = 0.0
            for each in self.agents:
                self._cumulative_rewards[each] += self.pay(each)
                end = self.draw_end()
                self.terminations[each], self.truncations[each] = end == "terminated", end == "truncated"
            for each in self.newcomers(self.agents):
                self.agents.append(each)
                self.enter(each)
        ended = [each for each in self.agents if self.terminations[each] or self.truncations[each]]
        if self.agents:
            self.agent_selection = ended[0] if ended else str(self.rng.choice(self.agents))
        else:
            self.totals.append(self.returns)


class Signal(ParallelEnv):
    """Two callers name the colour that they see, and a dial turns to its level. Each gets up to 1."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    possible_agents = ("caller_0", "dial", "caller_1")

    def __init__(self, render_mode=None, wait=0.0, mark=None, hidden_pay=0.0, crash_after=None):
        self.render_mode, self.wait, self.hidden_pay = render_mode, wait, hidden_pay
        self.steps, self.crash_after = 0, crash_after
        if mark:
            Path(f"{mark}-{os.getpid()}").touch()

    def observation_space(self, agent):
        return spaces.Box(2, 6, (1,)) if agent == "dial" else spaces.Dict(colour=spaces.Discrete(3, start=1))

    def action_space(self, agent):
        return spaces.Box(2, 6, (1,)) if agent == "dial" else spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        return self.draw(), {agent: {} for agent in self.agents}

    def draw(self):
        self.luck = self.rng.uniform(-1, 1)
        self.seen = {agent: {"colour": int(self.rng.integers(1, 4))} for agent in self.agents}
        self.seen["dial"] = self.rng.uniform(2, 6, 1).astype(np.float32)
        return self.seen

    def state(self):
        return np.array([self.luck])

    def step(self, actions):
        time.sleep(self.wait)
        self.t, self.steps = self.t + 1, self.steps + 1
        if self.steps == self.crash_after:
            os.abort()
        rewards = {a: float(actions[a] == self.seen[a]["colour"]) for a in self.agents if a != "dial"}
        rewards["dial"] = 1 - abs(float(actions["dial"][0] - self.seen["dial"][0]))
        rewards = {agent: (reward + self.hidden_pay * self.luck) / 4 for agent, reward in rewards.items()}
        observations, ends = self.draw(), dict.fromkeys(self.agents, self.t == 4)
        if self.t == 4:
            self.agents = []
        return (
            observations,
            rewards,
            ends,
            dict.fromkeys(ends, False),
            {agent: {"t": self.t} for agent in ends},
        )

    def render(self):
        return np.full((16, 16, 3), 50 * self.t, np.uint8)


class Nim(AECEnv):
    """Take 1 or 2 stones; who takes the last wins. It is won by leaving a multiple of 3."""

    metadata: ClassVar = {}
    possible_agents = ("black", "white")

    def __init__(self, stones=(4, 5, 7)):
        self.choices = stones

    def observation_space(self, agent):
        return spaces.Dict(stones=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.agent_selection = list(self.possible_agents), "black"
        self.stones, self.infos = int(self.rng.choice(self.choices)), {agent: {} for agent in self.agents}
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))

    def observe(self, agent):
        return {"stones": self.stones, "action_mask": np.int8([1, self.stones > 1])}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.stones -= action + 1
        assert self.stones >= 0
        self.agent_selection = "white" if mover == "black" else "black"
        if not self.stones:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


def perfect_nim(observation):
    return int(observation["stones"] % 3 == 2)


def takes_three(observation):
    return 2


class Shop:
    """Everyone is paid 1 in each of five steps, even the guest, who comes in every other episode."""

    possible_agents = ("host", "guest")

    def observation_space(self, agent):
        return spaces.Box(0, 5, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.episode = getattr(self, "episode", 0) + 1 if seed is None else seed
        self.agents, self.t = list(self.possible_agents[: 1 + self.episode % 2]), 0
        return dict.fromkeys(self.agents, np.zeros(1)), {}

    def step(self, actions):
        self.t += 1
        self.agents = self.agents if self.t < 5 else []
        seen, ends = dict.fromkeys(actions, np.zeros(1)), dict.fromkeys(actions, self.t == 5)
        return seen, dict.fromkeys(self.possible_agents, 1), {}, ends, {own: {"t": self.t} for own in actions}
