"""What a teacher, stages and several tasks gain, by greedy returns. See docs/teachers.md and tasks.md."""

import argparse
import functools
import json
import math
import os
import pkgutil
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
from greedy import greedy_return
from replay_scores import SEARCHED, run
from study_envs import GAMES

import a3c
from a3c.storage.checkpoint import Checkpoint

A3C = [sys.executable, "-m", "a3c"]
EPISODES = 30
SPACING = 1.1  # each policy that is scored has at least this many times the steps of the one before
Result = dict[str, float]
Entrants = dict[str, Callable[[int], Result]]  # from a seed


@dataclass(frozen=True)
class Lesson:
    """An env with a teacher. `steps` has each algorithm's budget."""

    env: str
    teacher: str
    target: float
    steps: dict[str, int]


LANDER = Lesson("LunarLanderContinuous-v3", "study_envs:lander", 200, {"ppo": 1_000_000, "sac": 30_000})
CRANE = Lesson("crane:Crane", "crane:controller", 80, {"ppo": 300_000, "sac": 20_000})
STAGES = ((3, 2.5), (5, 2.5), (10, 2.5), (10, 1.5), (10, 1), (10, 0.5))  # the crane's distance and tolerance
STAGED_STEPS = 200_000
PAYS, WAITS, STEPS_PER_TASK = (1000, 1, 30), (0.0002, 0.002, 0.0006), 200_000


def train(flags: str, seed: int, folder: str) -> None:
    run([*A3C, "train", "--preset", "none", "--seed", seed, "--run-dir", "run", *shlex.split(flags)], folder)


def evaluate(flags: str, folder: str) -> dict:
    words = ["eval", "run", "--json", "--episodes", EPISODES, "--seed", 10_000, *shlex.split(flags)]
    return json.loads(run([*A3C, *words], folder))


def random_return(make: Callable[[], gym.Env], episodes: int = 200) -> float:
    env, total = make(), 0.0
    env.action_space.seed(0)
    for seed in range(episodes):
        env.reset(seed=seed)
        while True:
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            total += float(reward)
            if terminated or truncated:
                break
    return total / episodes


def curve(folder: str, env: str) -> Iterator[tuple[int, float]]:
    """The steps and the greedy return of saved policies, from the first update on."""
    paths, due = sorted(Path(folder, "run/checkpoints").glob("step-*")), 0.0
    for path in paths:
        counters = Checkpoint.load(path).counters
        if counters.version and (counters.steps >= due or path == paths[-1]):
            due, act = SPACING * counters.steps, functools.partial(map, a3c.load(path).act)
            yield counters.steps, greedy_return(act, env, EPISODES)


def learn(lesson: Lesson, algo: str, start: str, seed: int) -> Result:
    flags = f"--env {lesson.env} --algo {algo} --steps {lesson.steps[algo]} --workers 2"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        if start == "teacher":
            flags += f" --teacher {lesson.teacher}"
        elif start == "trace":
            train(f"--env {lesson.env} --steps 1 --serial", seed, other)
            recording = (
                f"--teacher {lesson.teacher} --teacher-trace demos.csv --episodes 10 --seed {100 * seed}"
            )
            run([*A3C, "eval", "run", *recording.split()], other)
            flags += f" --demos {other}/demos.csv"
        train(f"{flags} --checkpoint-every 0.1 --keep-checkpoints 10000", seed, folder)
        points = list(curve(folder, lesson.env))
    print(algo, start, seed, *(f"{steps}:{score:.0f}" for steps, score in points), file=sys.stderr)
    reached = next((steps for steps, score in points if score >= lesson.target), math.inf)
    return {
        "steps to the target": reached,
        "lowest": min(score for _, score in points),
        "final": points[-1][1],
    }


def teaching(lesson: Lesson) -> Entrants:
    env = pkgutil.resolve_name(lesson.env) if ":" in lesson.env else functools.partial(gym.make, lesson.env)
    teacher = functools.partial(map, pkgutil.resolve_name(lesson.teacher))
    scores = random_return(env), greedy_return(teacher, lesson.env, EPISODES), lesson.target
    print("Random play scores {:.4g}, and the teacher {:.4g}. The target is {:.4g}.".format(*scores))
    ways = [("ppo", "alone"), ("ppo", "teacher"), ("sac", "alone"), ("sac", "teacher"), ("sac", "trace")]
    return {", ".join(way): functools.partial(learn, lesson, *way) for way in ways}


def park(sizes: tuple[tuple[float, float], ...], seed: int) -> Result:
    """One of its two workers is remote. The run is killed as a stage in the middle begins, or half way."""
    *early, last = ({"env-args": {"distance": far, "tolerance": near}} for far, near in sizes)
    stages = [*(stage | {"until-return": 0.7} for stage in early), last]
    flags = f"--env crane:Crane --env-arg sparse=True --steps {STAGED_STEPS} --workers 1 --listen 127.0.0.1:0"
    flags += f" --preset none --seed {seed} --run-dir run --checkpoint-every 1 --report-every 0.1"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, SEARCHED))}
    with tempfile.TemporaryDirectory() as folder:
        start = functools.partial(subprocess.Popen, env=variables, cwd=folder, stdout=subprocess.DEVNULL)
        first = start([*A3C, "train", *flags.split(), *(f"--stage={stage}" for stage in stages)])
        while first.poll() is None and not Path(folder, "run/address").exists():
            time.sleep(0.05)
        remote = start([*A3C, "worker", "--connect", "run", "--env", "crane:Crane", "--workers", "1"])
        try:
            while first.poll() is None and not is_in_the_middle(Path(folder, "run/status.json")):
                time.sleep(0.05)
            first.kill()
            first.wait()
            run([*A3C, "resume", "run"], folder)
        finally:
            for process in (first, remote):
                process.kill()
                process.wait()
        return {"parked": evaluate(f"--stage {len(stages)}", folder)["return_mean"]}


def is_in_the_middle(status: Path) -> bool:
    metrics = json.loads(status.read_text())["metrics"] if status.exists() else {}
    is_far = metrics.get("stage", 0) > len(STAGES) // 2 or metrics.get("steps", 0) > STAGED_STEPS // 2
    return is_far and metrics["workers"] == 2


def staging() -> Entrants:
    return {
        "directly": functools.partial(park, STAGES[-1:]),
        "by stages": functools.partial(park, STAGES),
    }


def play_games(indices: list[int], flags: str, seed: int) -> Result:
    """Each game gets the same steps, alone or not. Returns are in its own units."""
    for i in indices:
        table = {"name": GAMES[i], "env-args": {"game": GAMES[i], "pay": PAYS[i], "wait": WAITS[i]}}
        flags += f" --task {shlex.quote(str(table))}"
    with tempfile.TemporaryDirectory() as folder:
        train(
            f"--env study_envs:Game --workers 16 --steps {STEPS_PER_TASK * len(indices)} {flags}",
            seed,
            folder,
        )
        tasks = evaluate("--env-arg pay=1 --env-arg wait=0", folder)["tasks"]
    return {name: own["return_mean"] for name, own in tasks.items()}


def several_tasks() -> Entrants:
    for game in GAMES:
        make = functools.partial(pkgutil.resolve_name("study_envs:Game"), game)
        print(f"Random play scores {random_return(make):.4g} in {game}.")
    entrants: Entrants = {
        f"{game} alone": functools.partial(play_games, [i], "") for i, game in enumerate(GAMES)
    }
    entrants["together"] = functools.partial(play_games, [0, 1, 2], "")
    entrants["without PopArt"] = functools.partial(play_games, [0, 1, 2], "--no-popart")
    return entrants


TRIALS: dict[str, Callable[[], Entrants]] = {
    "lander": functools.partial(teaching, LANDER),
    "crane": functools.partial(teaching, CRANE),
    "stages": staging,
    "tasks": several_tasks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=[*TRIALS, "all"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(11, 15), metavar=("FIRST", "LAST"))
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="of entrants' names")
    parser.add_argument("--at-once", type=int, default=1, help="runs side by side")
    arguments = parser.parse_args()
    sys.path += map(str, SEARCHED)
    for title in TRIALS if "all" in arguments.trials else arguments.trials:
        for name, entrant in TRIALS[title]().items():
            if not any(text in name for text in arguments.only):
                continue
            with ProcessPoolExecutor(arguments.at_once) as pool:
                results = list(pool.map(entrant, range(arguments.seeds[0], arguments.seeds[1] + 1)))
            for key in results[0]:
                values = [result[key] for result in results]
                each = ", ".join(f"{value:.6g}" for value in values)
                print(f"{title} | {name} | {key}: {statistics.median(values):,.6g} ({each})", flush=True)


if __name__ == "__main__":
    main()
