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
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from greedy import greedy_return
from peers import ROOT, python_of, warm_up

import a3c
from a3c.storage.checkpoint import Checkpoint

SEARCHED = (ROOT / "benchmarks", ROOT / "examples")
SNAPSHOTS = "--checkpoint-every 0.25 --keep-checkpoints 1000"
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
    sbx_seeds: float = 0


class Result(NamedTuple):
    """Of a race that was lost, the seconds and steps are infinite."""

    seconds: float
    steps: float
    score: float


def final(env: str, steps: int, *algos: str, sbx_seeds: int = 0) -> Trial:
    return Trial(env, steps, {algo.upper(): f"--algo {algo}" for algo in algos}, sbx_seeds=sbx_seeds)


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
        sbx_seeds=math.inf,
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
    "halfcheetah": final("HalfCheetah-v5", 100_000, "sac", "td3", sbx_seeds=1),
    "walker": final("Walker2d-v5", 100_000, "sac", sbx_seeds=1),
    "hopper": final("Hopper-v5", 100_000, "sac", sbx_seeds=1),
    "bipedal": final("BipedalWalker-v3", 100_000, "sac", sbx_seeds=1),
    "ant": final("Ant-v5", 100_000, "sac", sbx_seeds=1),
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
        raise SystemExit(f"{done.stderr[-3000:]}\nthe command failed with status {done.returncode}")
    return done.stdout


def run_ours(trial: Trial, name: str, seed: int) -> Result:
    flags = f"--preset none {trial.entrants[name]} {SNAPSHOTS if trial.target else ''}"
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


def run_sbx(trial: Trial, seed: int) -> Result:
    warm_up("sbx")
    script, mode = ROOT / "benchmarks/entrants/peer_sbx.py", "race" if trial.target else "final"
    words = [script, mode, trial.trained_on or trial.env, seed, trial.steps, trial.episodes]
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        lines = run([python_of("sbx"), *words], folder).splitlines()
    results = [Result(made_at - began, steps, score) for made_at, steps, score in map(json.loads, lines)]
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


def hold(title: str, trial: Trial, seeds: range, at_once: int) -> None:
    sbx = "SBX's SAC" if trial.target else "SBX's SAC at our sizes"
    turns = [(name, seed) for seed in seeds for name in (*trial.entrants, sbx)]
    turns = [(name, seed) for name, seed in turns if name != sbx or seeds.index(seed) < trial.sbx_seeds]

    def take(turn: tuple[str, int]) -> Result:
        name, seed = turn
        result = run_sbx(trial, seed) if name == sbx else run_ours(trial, name, seed)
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
    sys.path += map(str, SEARCHED)
    print(HEADER)
    for title in TRIALS if "all" in arguments.trials else arguments.trials:
        hold(title, TRIALS[title], range(arguments.seeds[0], arguments.seeds[1] + 1), arguments.at_once)


if __name__ == "__main__":
    main()
