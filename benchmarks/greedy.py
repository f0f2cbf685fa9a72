"""Greedy returns on fixed seeds, so that every trainer's policies are scored alike. Peers import this too."""

import argparse
import json
import math
import pkgutil
import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

FIRST_SEED = 10_000
Act = Callable[[list[Any]], Any]  # from several observations to their actions


class Judge:
    """Reads a peer's command line, and prints a line of JSON for each of its policies: seconds, steps, score.

    The seconds run from the launch, without the time for scoring, and whatever else is added to `excused`.
    """

    def __init__(self) -> None:
        parser = argparse.ArgumentParser()
        for name in ("settings", "trained_on", "scored_on"):
            parser.add_argument(name)
        for name in ("seed", "steps", "every", "episodes"):
            parser.add_argument(name, type=int)
        for name in ("target", "launched"):
            parser.add_argument(name, type=float)
        self.job, self.excused = parser.parse_args(), 0.0
        self._due = self.job.every

    def goes_on(self, steps: int, act: Act) -> bool:
        """To be called after each step. False once the target is reached, or the steps are spent."""
        job, score = self.job, -math.inf
        if steps >= min(self._due, job.steps):
            began, excused = time.time(), self.excused
            score = greedy_return(act, job.scored_on, job.episodes)
            print(json.dumps([began - job.launched - excused, steps, score]), flush=True)
            self._due, self.excused = steps + job.every, excused + time.time() - began
        return score < job.target and steps < job.steps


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
