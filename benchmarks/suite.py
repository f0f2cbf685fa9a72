"""Races a3c against its peers and the no-learning limit, taking turns, and prints medians and ranges.

With no contest named, it runs the quick form: CartPole, one seed, and at most 60 s a run.
"""

import argparse
import json
import math
import shlex
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from contests import CONTESTS, LIMIT, Contest, Entrant
from peers import ROOT, python_of, warm_up
from race import race

Runs = dict[str, list[dict[str, Any]]]
RESULTS = ROOT / "build/benchmarks"
QUICK_SECONDS = 60
COLUMNS = ("seconds", "steps", "steps_per_s", "of_limit", "final_return", "total_s", "startup_s", "pss_mb")


def run_once(entrant: Entrant, python: Path, seed: int, target: float, cap: float) -> dict[str, Any]:
    seconds = min(entrant.seconds, cap)
    if entrant.peer:
        warm_up(entrant.peer)
    with tempfile.TemporaryDirectory() as folder:
        fields = {"here": ROOT / "benchmarks", "seed": seed, "folder": folder}
        words = [word.format(**fields) for word in shlex.split(entrant.command)]
        result = race([str(python), *words], seconds, target, to_end=entrant.to_end)
    if not entrant.to_end:  # it was cut off, so these would say nothing about it
        result |= {"final_return": None, "total_s": None}
    missed = target < math.inf and result["seconds"] is None
    return result | {"missed": missed, "seconds": seconds if missed else result["seconds"]}


def hold(contest: Contest, names: list[str], seeds: int, cap: float) -> Runs:
    entrants = {name: contest.entrants[name] for name in names}
    pythons = {name: python_of(e.peer) if e.peer else Path(sys.executable) for name, e in entrants.items()}
    runs: Runs = {name: [] for name in names}
    for seed in range(1, seeds + 1):
        turn = {}
        for name, entrant in entrants.items():
            if seed <= entrant.seeds:
                target = contest.target if entrant.scored else math.inf
                turn[name] = result = run_once(entrant, pythons[name], seed, target, cap)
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
    rows = [[title, "missed", *COLUMNS], ["---"] * (len(COLUMNS) + 2)]
    for name, own in runs.items():
        missed = f"{misses} of {len(own)}" if (misses := sum(run["missed"] for run in own)) else ""
        rows.append([name, missed, *(spread([run.get(column) for run in own]) for column in COLUMNS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contests", nargs="*", help=f"all, or some of {', '.join(CONTESTS)}")
    parser.add_argument("--seeds", type=int, help="in place of each contest's own number")
    parser.add_argument("--without", action="append", default=[], metavar="ENTRANT")
    arguments = parser.parse_args()
    quick = not arguments.contests
    titles = list(CONTESTS) if arguments.contests == ["all"] else arguments.contests or ["cartpole"]
    if strangers := set(titles) - CONTESTS.keys():
        parser.error(f"no such contest: {', '.join(strangers)}")
    known = sorted({name for title in titles for name in CONTESTS[title].entrants})
    if strangers := set(arguments.without) - set(known):
        parser.error(f"no such entrant: {'; '.join(strangers)}. There are: {'; '.join(known)}")
    if arguments.seeds is not None and arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    RESULTS.mkdir(parents=True, exist_ok=True)
    for title in titles:
        contest = CONTESTS[title]
        names = [name for name in contest.entrants if name not in arguments.without]
        seeds = arguments.seeds or (1 if quick else contest.seeds)
        runs = hold(contest, names, seeds, QUICK_SECONDS if quick else math.inf)
        (RESULTS / f"{'quick' if quick else title}.json").write_text(json.dumps(runs))
        print(f"\n{table(title, runs)}\n", flush=True)


if __name__ == "__main__":
    main()
