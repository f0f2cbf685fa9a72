"""What several agents, and self-play, learn with the default settings. See docs/agents.md."""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from replay_scores import run

import a3c

A3C = [sys.executable, "-m", "a3c"]
LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
Result = dict[str, float]


def train(flags: str, seed: int, folder: str) -> Result:
    began = time.monotonic()
    run([*A3C, "train", "--seed", seed, "--run-dir", "run", *shlex.split(flags)], folder)
    return {"seconds": round(time.monotonic() - began)}


def evaluate(episodes: int, folder: str) -> dict:
    return json.loads(run([*A3C, "eval", "run", "--json", "--episodes", episodes, "--seed", 10_000], folder))


def cooperate(flags: str, extra: str, seed: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        return train(f"{flags} {extra}", seed, folder) | {"return": evaluate(300, folder)["return_mean"]}


def lost_games(agent: a3c.Agent, own: frozenset[int], other: frozenset[int], *, has_turn: bool) -> int:
    """From this board on, over every move that the other player could make."""
    if any(other.issuperset(line) for line in LINES):
        return 1
    free = [cell for cell in range(9) if cell not in own | other]
    if not free or any(own.issuperset(line) for line in LINES):
        return 0
    if not has_turn:
        return sum(lost_games(agent, own, other | {cell}, has_turn=True) for cell in free)
    planes = np.int8([[cell in own, cell in other] for cell in range(9)]).reshape(3, 3, 2)
    move = agent.act({"observation": planes, "action_mask": np.isin(range(9), free)})
    assert move in free
    return lost_games(agent, own | {move}, other, has_turn=False)


def tic_tac_toe(extra: str, seed: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        result = train(f"--env classic/tictactoe-v3 --self-play --steps 500k {extra}", seed, folder)
        for name, is_first in (("player_1", True), ("player_2", False)):
            agent = a3c.load(f"{folder}/run", agent=name)
            result[f"games that {name} loses"] = lost_games(
                agent, frozenset(), frozenset(), has_turn=is_first
            )
    return result


def connect_four(extra: str, seed: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        result = train(f"--env classic/connect_four-v3 --self-play --steps 2M {extra}", seed, folder)
        return result | {
            f"{name} wins": own["wins"] for name, own in evaluate(2000, folder)["agents"].items()
        }


TRIALS: dict[str, Callable[[str, int], Result]] = {
    "spread": partial(cooperate, "--env mpe/simple_spread-v4"),
    "speaker": partial(cooperate, "--env mpe/simple_speaker_listener-v4 --steps 200k"),
    "muted": partial(cooperate, "--env metered_agents:muted --steps 200k"),
    "tic-tac-toe": tic_tac_toe,
    "connect-four": connect_four,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=[*TRIALS, "all"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(11, 15), metavar=("FIRST", "LAST"))
    parser.add_argument("--flags", default="", help="more for `a3c train`")
    parser.add_argument("--at-once", type=int, default=1, help="runs side by side")
    arguments = parser.parse_args()
    for title in TRIALS if "all" in arguments.trials else arguments.trials:
        with ProcessPoolExecutor(arguments.at_once) as pool:
            seeds = range(arguments.seeds[0], arguments.seeds[1] + 1)
            results = list(pool.map(partial(TRIALS[title], arguments.flags), seeds))
        for key in results[0]:
            values = [result[key] for result in results]
            each = ", ".join(f"{value:.4g}" for value in values)
            print(f"{title} | {key}: {statistics.median(values):.4g} ({each})", flush=True)


if __name__ == "__main__":
    main()
