"""Greedy returns of the replay algorithms with their default settings, and their peers'. See docs/replay.md.

A trial of the final policy gives its return and the training time. A race gives the time and the steps at
which a saved policy first had the target return, or, if it must hold it, from which all had.
"""

import argparse
import json
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from greedy import greedy_return
from peers import ROOT, python_of, use_the_whole_processor, warm_up
from race import RunFailed

import a3c
from a3c.storage.checkpoint import Checkpoint

SEARCHED = (ROOT / "benchmarks", ROOT / "examples")
HEADER = "| Trial | Entrant | Seconds | Steps | Final score |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Trial:
    """`entrants` has our flags by name. Policies are scored on `env`, which never waits."""

    env: str
    steps: int
    entrants: dict[str, str]
    episodes: int = 20
    trained_on: str | None = None
    target: float | None = None  # which makes it a race
    must_hold: bool = False
    snapshot_seconds: float = 0.25
    peers: dict[str, tuple[str, str]] = field(default_factory=dict)  # each with the name of its settings
    peer_steps: int | None = None
    peer_scored_every: int | None = None  # steps


class Result(NamedTuple):
    """Of a race that was lost, the seconds and steps are infinite."""

    seconds: float
    steps: float
    score: float


def final(env: str, steps: int, *algos: str) -> Trial:
    peers = {"SBX": ("sbx", "small-long")} if "sac" in algos else {}
    return Trial(env, steps, {algo.upper(): f"--algo {algo}" for algo in algos}, peers=peers)


def goals(name: str, algo: str, steps: int) -> Trial:
    entrants = {"hindsight": f"--algo {algo} --hindsight", "without": f"--algo {algo}"}
    return Trial(f"goals:{name}", steps, entrants, episodes=100)


TRIALS = {
    "slow-pendulum": Trial(
        "Pendulum-v1",
        5000,
        {"SAC": "--algo sac --workers 8"},
        episodes=50,
        trained_on="metered:Waiting-Pendulum-v1",
        target=-200,
        peers={"SBX": ("sbx", "default")},
        peer_scored_every=96,
    ),
    "sac-pendulum": Trial(
        "Pendulum-v1",
        5000,
        {"SAC": "--algo sac"},
        episodes=50,
        target=-200,
        snapshot_seconds=0.1,
        peers={"rl-tools": ("rltools", "default"), "SBX": ("sbx", "small")},
        peer_steps=20_000,
        peer_scored_every=200,
    ),
    "sac-halfcheetah": Trial(
        "HalfCheetah-v5",
        100_000,
        {"SAC": "--algo sac"},
        episodes=10,
        target=6000,
        snapshot_seconds=1,
        peers={"rl-tools": ("rltools", "small"), "SBX": ("sbx", "small-long")},
        peer_steps=400_000,
        peer_scored_every=4000,
    ),
    "uneven-cartpole": Trial(
        "CartPole-v1",
        60_000,
        {
            "DQN": "--algo dqn --workers 16",
            "PPO": "--algo ppo --workers 16",
            "PPO, preset": "--algo ppo --workers 16 --preset cartpole --envs-per-worker 1 --credits 2",
        },
        trained_on="metered:Uneven-CartPole-v1",
        target=475,
        must_hold=True,
    ),
    "halfcheetah": final("HalfCheetah-v5", 100_000, "sac", "td3"),
    "walker": final("Walker2d-v5", 100_000, "sac"),
    "hopper": final("Hopper-v5", 100_000, "sac"),
    "bipedal": final("BipedalWalker-v3", 100_000, "sac"),
    "ant": final("Ant-v5", 100_000, "sac"),
    "pendulum": final("Pendulum-v1", 10_000, "td3", "ddpg"),
    "lunarlander": final("LunarLander-v3", 100_000, "dqn"),
    "bit-flip": goals("BitFlip", "dqn", 30_000),
    "reach": goals("Reach", "sac", 10_000),
}


def run(words: list[object], folder: str) -> str:
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *map(str, SEARCHED)]))
    variables = os.environ | {"METER_DIR": folder, "PYTHONPATH": path}
    done = subprocess.run(list(map(str, words)), env=variables, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RunFailed(f"{done.stderr[-3000:]}\nthe command failed with status {done.returncode}")
    return done.stdout


def run_ours(trial: Trial, name: str, seed: int) -> Result:
    flags = f"--preset none {trial.entrants[name]}"
    if trial.target:
        flags += f" --checkpoint-every {trial.snapshot_seconds} --keep-checkpoints 1000"
    words = ["train", "--env", trial.trained_on or trial.env, "--steps", trial.steps, "--seed", seed]
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        run([sys.executable, "-m", "a3c", *words, *shlex.split(flags), "--run-dir", "run"], folder)
        paths = sorted(Path(folder, "run/checkpoints").glob("step-*"))

        def scored(path: Path) -> Result:
            agent = a3c.load(path)
            score = greedy_return(lambda seen: map(agent.act, seen), trial.env, trial.episodes)
            return Result(path.stat().st_mtime - began, Checkpoint.load(path).counters.steps, score)

        return outcome(trial, map(scored, paths), map(scored, reversed(paths)))


def run_peer(trial: Trial, name: str, seed: int) -> Result:
    peer, settings = trial.peers[name]
    warm_up(peer)
    words = [python_of(peer), ROOT / f"benchmarks/entrants/peer_{peer}.py", "--", settings]
    words += [trial.trained_on or trial.env, trial.env, seed, trial.peer_steps or trial.steps]
    words += [trial.peer_scored_every or trial.steps, trial.episodes, trial.target or math.inf]
    with tempfile.TemporaryDirectory() as folder:
        lines = run([*words, time.time()], folder).splitlines()
    results = [Result(*json.loads(line)) for line in lines if line.startswith("[")]
    return outcome(trial, iter(results), reversed(results))


def outcome(trial: Trial, oldest_first: Iterator[Result], newest_first: Iterator[Result]) -> Result:
    """The policies are scored only as they are asked for. The score is always the final policy's."""
    last = next(newest_first)
    if trial.target is None:
        return last
    reached = Result(math.inf, math.inf, last.score)
    if not trial.must_hold:
        reached = next((result for result in oldest_first if result.score >= trial.target), reached)
    elif last.score >= trial.target:
        reached = last
        for result in newest_first:
            if result.score < trial.target:
                break
            reached = result
    return reached._replace(score=last.score)


def hold(title: str, trial: Trial, seeds: range, at_once: int = 1, without: Collection[str] = ()) -> None:
    turns = [
        (name, seed) for seed in seeds for name in (*trial.entrants, *trial.peers) if name not in without
    ]

    def take(turn: tuple[str, int]) -> Result:
        name, seed = turn
        try:
            result = (run_peer if name in trial.peers else run_ours)(trial, name, seed)
        except (RunFailed, subprocess.CalledProcessError) as error:
            print(f"{title}, {name}, seed {seed} FAILED: {error}", file=sys.stderr)
            result = Result(math.inf, math.inf, -math.inf)
        print(f"{title}, {name}, seed {seed}: {result}", file=sys.stderr, flush=True)
        return result

    with ThreadPoolExecutor(at_once) as pool:
        results = dict(zip(turns, pool.map(take, turns), strict=True))
    for name in dict(turns):
        columns = zip(*(result for (own, _), result in results.items() if own == name), strict=True)
        cells = [f"{statistics.median(c):,.6g} ({min(c):,.6g} to {max(c):,.6g})" for c in columns]
        print(f"| {title} | {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=[*TRIALS, "all"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(1, 5), metavar=("FIRST", "LAST"))
    parser.add_argument("--at-once", type=int, default=1, help="runs side by side, which spoils their times")
    arguments = parser.parse_args()
    use_the_whole_processor()
    sys.path += map(str, SEARCHED)
    print(HEADER)
    for title in TRIALS if "all" in arguments.trials else arguments.trials:
        hold(title, TRIALS[title], range(arguments.seeds[0], arguments.seeds[1] + 1), arguments.at_once)


if __name__ == "__main__":
    main()
