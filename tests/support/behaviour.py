"""What a saved policy does in its env. As a script, writes that to behaviour.json in a run directory."""

import importlib
import json
import sys
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np

import a3c

EPISODES, MAX_STEPS = 2, 25


def make_env(run):
    module, _, name = tomllib.loads(Path(run, "config.toml").read_text())["env"].rpartition(":")
    return getattr(importlib.import_module(module), name)() if module else gym.make(name)


def as_numbers(action):
    parts = [action[key] for key in sorted(action)] if isinstance(action, dict) else [action]
    return np.hstack(parts).astype(float).tolist()


def play(run, agent, **options):
    """The actions of a few seeded episodes. `agent` has `reset` and `act`."""
    env, actions = make_env(run), []
    for seed in range(EPISODES):
        observation, _ = env.reset(seed=seed)
        agent.reset()
        for _ in range(MAX_STEPS):
            action = agent.act(observation, **options)
            actions.append(as_numbers(action))
            observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                break
    return actions


def play_agents(run, **options):
    """The same for a PettingZoo env, with a policy loaded for each agent."""
    from pettingzoo.utils import parallel_to_aec  # not at the top, since older releases run this file too

    env, actions = make_env(run), []
    env = env if hasattr(env, "last") else parallel_to_aec(env)
    players = {name: a3c.load(run, agent=name, seed=0) for name in env.possible_agents}
    for seed in range(MAX_STEPS):
        env.reset(seed=seed)
        for player in players.values():
            player.reset()
        for name in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            env.step(action := None if terminated or truncated else players[name].act(observation, **options))
            actions += [] if action is None else as_numbers(action)
    return actions


def behaviour(run):
    if hasattr(make_env(run), "possible_agents"):
        return {"greedy": play_agents(run), "sampled": play_agents(run, greedy=False)}
    return {"greedy": play(run, a3c.load(run)), "sampled": play(run, a3c.load(run, seed=0), greedy=False)}


if __name__ == "__main__":
    Path(sys.argv[1], "behaviour.json").write_text(json.dumps(behaviour(sys.argv[1])) + "\n")
