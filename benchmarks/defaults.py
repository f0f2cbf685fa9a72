"""How well `--algo auto` learns a suite of tasks, with no preset. See docs/auto.md.

First: pip install minigrid. The whole suite takes hours, so each result is appended to a file, and a run that
is already there is not made again.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from other_units import REWARD_FACTOR

HERE = Path(__file__).resolve().parent
EPISODES = 100
RESAMPLES = 2000


class Task(NamedTuple):
    """An env, the steps that it may take, and the greedy return that counts as solving it."""

    env: str
    steps: int
    target: float


class Trial(NamedTuple):
    """One run, as the file of results names it."""

    task: str
    variant: str
    flags: str
    seed: int


SUITE = {
    "cartpole": Task("CartPole-v1", 30_000, 475),
    "acrobot": Task("Acrobot-v1", 30_000, -100),
    "mountaincar": Task("MountainCar-v0", 120_000, -120),
    "lunarlander": Task("LunarLander-v3", 100_000, 200),
    "taxi": Task("Taxi-v4", 100_000, 7),
    "frozenlake": Task("FrozenLake-v1", 50_000, 0.65),
    "doorkey": Task("minigrid:MiniGrid-DoorKey-5x5-v0", 100_000, 0.9),
    "pendulum": Task("Pendulum-v1", 5_000, -200),
    "mountaincar-continuous": Task("MountainCarContinuous-v0", 50_000, 90),
    "lunarlander-continuous": Task("LunarLanderContinuous-v3", 100_000, 200),
    "bipedal": Task("BipedalWalker-v3", 100_000, 280),
    "inverted-pendulum": Task("InvertedPendulum-v5", 20_000, 950),
    "halfcheetah": Task("HalfCheetah-v5", 100_000, 6000),
    "hopper": Task("Hopper-v5", 100_000, 2500),
    "walker": Task("Walker2d-v5", 100_000, 3500),
    "swimmer": Task("Swimmer-v5", 100_000, 200),
}
# Tune no default on these, so that they show what to expect of a new env.
HELD_OUT = {
    "double-pendulum": Task("InvertedDoublePendulum-v5", 30_000, 9100),
    "reacher": Task("Reacher-v5", 50_000, -3.75),
    "cliff": Task("CliffWalking-v1", 30_000, -17),
    "lava": Task("minigrid:MiniGrid-LavaGapS5-v0", 50_000, 0.9),
}
TASKS = SUITE | HELD_OUT
GROUPS = {"all": SUITE, "held-out": HELD_OUT}
VARIANTS = {
    "plain": "--workers 2",
    "rewards": "--workers 2 --wrapper other_units:large_rewards",
    "observations": "--workers 2 --wrapper other_units:rescaled_observations",
    "workers": "--workers 16",
}


def a3c(words: str, folder: str) -> str:
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    command = [sys.executable, "-m", "a3c", *shlex.split(words)]
    variables = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stderr[-3000:]}\na3c {words} failed with status {done.returncode}")
    return done.stdout


def train_and_score(trial: Trial) -> dict[str, float]:
    task = TASKS[trial.task]
    words = f"--env {task.env} --steps {task.steps} --seed {trial.seed} {VARIANTS[trial.variant]}"
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        a3c(f"train --algo auto --preset none --run-dir run {words} {trial.flags}", folder)
        seconds = time.monotonic() - began
        score = json.loads(a3c(f"eval run --json --episodes {EPISODES}", folder))["return_mean"]
    if trial.variant == "rewards":
        score /= REWARD_FACTOR
    return {"score": score, "seconds": seconds}


def random_return(task: Task) -> float:
    total = 0.0
    with gym.make(task.env) as env:
        env.action_space.seed(0)
        for seed in range(EPISODES):
            env.reset(seed=seed)
            ends = [False]
            while not any(ends):
                _, reward, *ends, _ = env.step(env.action_space.sample())
                total += float(reward)
    return total / EPISODES


def interquartile_mean(scores: np.ndarray) -> float:
    quarter = scores.size // 4
    return float(np.sort(scores, axis=None)[quarter : scores.size - quarter].mean())


def interval(scores: np.ndarray) -> np.ndarray:
    """Of 95%, for `[tasks, seeds]` scores. Seeds are drawn anew within each task (Agarwal et al. 2021)."""
    draws = np.random.default_rng(0).integers(scores.shape[1], size=(RESAMPLES, *scores.shape))
    means = [interquartile_mean(np.take_along_axis(scores, drawn, axis=1)) for drawn in draws]
    return np.percentile(means, [2.5, 97.5])


def report(results: dict[str, list[dict[str, float]]]) -> None:
    print("| Task | Steps | Target | Return | Seconds |\n|---|---|---|---|---|")
    normalised, solved = [], 0
    for name, runs in results.items():
        task, scores = TASKS[name], [run["score"] for run in runs]
        spread = f"{statistics.median(scores):,.4g} ({min(scores):,.4g} to {max(scores):,.4g})"
        seconds = statistics.median(run["seconds"] for run in runs)
        print(f"| {task.env} | {task.steps // 1000}k | {task.target:,} | {spread} | {seconds:.0f} |")
        chance = random_return(task)
        normalised.append([(score - chance) / (task.target - chance) for score in scores])
        solved += statistics.median(scores) >= task.target
    low, high = interval(np.array(normalised))
    mean = interquartile_mean(np.array(normalised))
    print(f"\n{solved} of {len(results)} medians reach their targets.")
    print(f"Interquartile mean, with random play at 0 and targets at 1: {mean:.2f} ({low:.2f} to {high:.2f})")


def read_results(file: Path) -> dict[Trial, dict[str, float]]:
    lines = map(json.loads, file.read_text().splitlines())
    return {Trial(*line["trial"]): line for line in lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=[*TASKS, *GROUPS])
    parser.add_argument("--seeds", type=int, nargs=2, default=(101, 105), metavar=("FIRST", "LAST"))
    parser.add_argument("--variant", choices=VARIANTS, default="plain")
    parser.add_argument("--flags", default="", help="more for `a3c train`, as in --flags='--algo ppo'")
    parser.add_argument("--at-once", type=int, default=1, help="runs side by side, which spoils their times")
    parser.add_argument("--results", type=Path, default=HERE.parent / "build/benchmarks/defaults.jsonl")
    given = parser.parse_args()
    names = [name for word in given.tasks for name in GROUPS.get(word, [word])]
    seeds = range(given.seeds[0], given.seeds[1] + 1)
    trials = [Trial(name, given.variant, given.flags, seed) for seed in seeds for name in names]
    given.results.parent.mkdir(parents=True, exist_ok=True)
    given.results.touch()

    def run(trial: Trial) -> None:
        line = json.dumps({"trial": trial, **train_and_score(trial)})
        print(line, file=sys.stderr, flush=True)
        with given.results.open("a") as file:
            print(line, file=file)

    done = read_results(given.results)
    with ThreadPoolExecutor(given.at_once) as pool:
        list(pool.map(run, [trial for trial in trials if trial not in done]))
    done = read_results(given.results)
    report({name: [done[trial] for trial in trials if trial.task == name] for name in names})


if __name__ == "__main__":
    main()
