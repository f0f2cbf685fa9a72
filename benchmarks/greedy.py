"""Greedy returns on fixed seeds, so that every trainer's policies are scored alike. Peers import this too."""

import pkgutil
import statistics
from collections.abc import Callable
from typing import Any

import gymnasium as gym

FIRST_SEED = 10_000
Act = Callable[[list[Any]], Any]  # from several observations to their actions


def greedy_return(act: Act, env: str, episodes: int) -> float:
    """The mean return, or for a goal env the share of successes. `env` is an id, or `module:callable`.

    The episodes are played side by side, since a call of a peer's policy costs far more than a step.
    """
    envs = [pkgutil.resolve_name(env)() if ":" in env else gym.make(env) for _ in range(episodes)]
    playing = {i: own.reset(seed=FIRST_SEED + i)[0] for i, own in enumerate(envs)}
    returns = [0.0] * episodes
    while playing:
        for i, action in zip(list(playing), act(list(playing.values())), strict=True):
            playing[i], reward, terminated, truncated, info = envs[i].step(action)
            returns[i] += float(reward)
            if terminated or truncated:
                returns[i] = float(info.get("is_success", returns[i]))
                del playing[i]
    return statistics.fmean(returns)
