"""Races a3c against its peers and the no-learning limit, taking turns, and prints medians and ranges.

With no contest named, it runs the quick form: CartPole, one seed, and at most 60 s a run.
"""

import argparse
import json
import math
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import replay_scores
from contests import CONTESTS, LIMIT, Contest, Entrant
from peers import ROOT, python_of, use_the_whole_processor, warm_up
from race import RunFailed, race

Runs = dict[str, list[dict[str, Any]]]
RESULTS = ROOT / "build/benchmarks"
QUICK_SECONDS = 60
GREEDY_RACES = ("sac-pendulum", "sac-halfcheetah")  # of replay_scores.py, which scores saved policies
TITLES = (*CONTESTS, *GREEDY_RACES)
MISHAPS = ("missed", "failed")
COLUMNS = ("seconds", "steps", "steps_per_s", "of_limit", "final_return", "total_s", "startup_s", "pss_mb")


def run_once(entrant: Entrant, seed: int, target: float, cap: float) -> dict[str, Any]:
    seconds = min(entrant.seconds, cap)
    python = python_of(entrant.peer) if entrant.peer else Path(sys.executable)
    if entrant.peer:
        warm_up(entrant.peer)
    with tempfile.TemporaryDirectory() as folder:
        fields = {"here": ROOT / "benchmarks", "seed": seed, "folder": folder}
        words = [word.format(**fields) for word in shlex.split(entrant.command)]
        result = race([str(python), *words], seconds, target, to_end=entrant.to_end, cwd=folder)
    if not entrant.to_end:  # it was cut off, so these would say nothing about it
        result |= {"final_return": None, "total_s": None}
    missed = target < math.inf and result["seconds"] is None
    return result | {"missed": missed, "seconds": seconds if missed else result["seconds"]}


def hold(contest: Contest, names: list[str], seeds: int, cap: float) -> Runs:
    """An entrant that cannot be installed, or crashes, loses that turn, and the rest go on."""
    runs: Runs = {name: [] for name in names}
    for seed in range(1, seeds + 1):
        turn = {}
        for name in names:
            if seed > (entrant := contest.entrants[name]).seeds:
                continue
            try:
                result = run_once(entrant, seed, contest.target if entrant.scored else math.inf, cap)
            except (RunFailed, subprocess.CalledProcessError) as error:
                print(f"{name}, seed {seed} FAILED: {error}", file=sys.stderr)
                runs[name].append({"failed": True})
                continue
            turn[name] = result
            print(
                f"{name}, seed {seed}:",
                *(f"{c}={result[c]}" for c in COLUMNS if c in result),
                file=sys.stderr,
            )
        for name, result in turn.items():
            if LIMIT in turn:  # of the same turn, because a shared machine's speed drifts
                result["of_limit"] = round(100 * result["steps_per_s"] / turn[LIMIT]["steps_per_s"], 1)
            runs[name].append(result)
    return runs


def spread(values: list[float | None]) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    median, low, high = (f"{x:,.10g}" for x in (statistics.median(known), min(known), max(known)))
    return median if low == high else f"{median} ({low} to {high})"


def table(title: str, runs: Runs) -> str:
    rows = [[title, *MISHAPS, *COLUMNS], ["---"] * (1 + len(MISHAPS) + len(COLUMNS))]
    for name, own in runs.items():
        counts = [sum(run.get(mishap, False) for run in own) for mishap in MISHAPS]
        mishaps = [f"{count} of {len(own)}" if count else "" for count in counts]
        rows.append([name, *mishaps, *(spread([run.get(column) for run in own]) for column in COLUMNS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def entrants_of(title: str) -> list[str]:
    if title in GREEDY_RACES:
        return [*replay_scores.TRIALS[title].entrants, *replay_scores.TRIALS[title].peers]
    return list(CONTESTS[title].entrants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contests", nargs="*", help=f"all, or some of {', '.join(TITLES)}")
    parser.add_argument("--seeds", type=int, help="in place of each contest's own number")
    parser.add_argument("--seconds", type=float, default=math.inf, help="ends each run by then, but in sac-*")
    parser.add_argument("--without", action="append", default=[], metavar="ENTRANT")
    arguments = parser.parse_args()
    quick = not arguments.contests
    titles = list(TITLES) if arguments.contests == ["all"] else arguments.contests or ["cartpole"]
    if strangers := set(titles) - set(TITLES):
        parser.error(f"no such contest: {', '.join(strangers)}")
    known = sorted({name for title in titles for name in entrants_of(title)})
    if strangers := set(arguments.without) - set(known):
        parser.error(f"no such entrant: {'; '.join(strangers)}. There are: {'; '.join(known)}")
    if arguments.seeds is not None and arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    RESULTS.mkdir(parents=True, exist_ok=True)
    use_the_whole_processor()
    for title in titles:
        if title in GREEDY_RACES:
            print(replay_scores.HEADER)
            all_seeds = range(1, (arguments.seeds or Contest.seeds) + 1)
            replay_scores.hold(title, replay_scores.TRIALS[title], all_seeds, without=arguments.without)
            continue
        contest = CONTESTS[title]
        names = [name for name in contest.entrants if name not in arguments.without]
        seeds = arguments.seeds or (1 if quick else contest.seeds)
        runs = hold(contest, names, seeds, min(arguments.seconds, QUICK_SECONDS if quick else math.inf))
        (RESULTS / f"{'quick' if quick else title}.json").write_text(json.dumps(runs))
        print(f"\n{table(title, runs)}\n", flush=True)


if __name__ == "__main__":
    main()
