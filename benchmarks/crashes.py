"""The steps to a greedy score, with and without random segfaults. See docs/failures.md."""

import argparse
import ctypes
import random
import resource
import sys
from typing import Any

import gymnasium as gym
from replay_scores import HEADER, SEARCHED, Trial, hold

CHANCE = 1 / 1000


class Crashing(gym.Wrapper):
    """Ends its process now and then, whatever the action."""

    def step(self, action: Any) -> Any:
        if random.SystemRandom().random() < CHANCE:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        return self.env.step(action)


def with_and_without(env: str, pace: str, steps: int, target: float, flags: str) -> Trial:
    """The env waits, so that the policies that are saved by the clock lie few steps apart."""
    entrants = {"no crashes": flags, "crashes": f"{flags} --wrapper crashes:Crashing"}
    return Trial(env, steps, entrants, trained_on=f"metered:{pace}-{env}", target=target)


TRIALS = {
    "cartpole-ppo": with_and_without("CartPole-v1", "Uneven", 25_000, 475, "--algo ppo --workers 8"),
    "pendulum-ppo": with_and_without("Pendulum-v1", "Uneven", 120_000, -200, "--algo ppo --workers 16"),
    "pendulum-sac": with_and_without("Pendulum-v1", "Waiting", 5000, -200, "--algo sac --workers 8"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=[*TRIALS, "all"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    sys.path += map(str, SEARCHED)
    print(HEADER)
    for title in TRIALS if "all" in arguments.trials else arguments.trials:
        hold(title, TRIALS[title], range(1, arguments.seeds + 1), at_once=1)


if __name__ == "__main__":
    main()
