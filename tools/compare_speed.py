"""Compares steps per second, start-up and memory between a base commit and the working tree.

A shared machine's speed drifts within seconds. So for steps per second both runs stay up, and take short
turns while the other is suspended. Start-up is timed in alternated launches. Run nothing else meanwhile.
"""

import argparse
import contextlib
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from trees import ROOT, installed

sys.path.append(str(ROOT / "benchmarks"))
from race import read_steps, stop, tree_pss_mb

ALGORITHMS = ("a3c", "impala", "ppo")
WORKLOADS = {
    "many-envs": "--env metered:Metered-CartPole-v1 --preset cartpole --workers 2",
    "one-env": "--env metered:Metered-CartPole-v1 --preset none --workers 2",
    "slow-envs": "--env metered:Uneven-CartPole-v1 --preset none --workers 16",
}
CASES = {
    f"{algo}-{name}": f"--algo {algo} {flags}" for name, flags in WORKLOADS.items() for algo in ALGORITHMS
}
WARM_UP_SECONDS, TURN_SECONDS = 2, 0.25
Variables = dict[str, str]


class Training:
    """A run that has taken its first step. Steps are counted inside the env."""

    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self.pid, self._folder = process.pid, folder
        began = time.monotonic()
        while not read_steps(folder):
            if process.poll() is not None:
                raise SystemExit(f"{process.args} ended with status {process.returncode}")
            time.sleep(0.005)
        self.start_up = time.monotonic() - began

    def suspend(self) -> None:
        self._processes = [root := psutil.Process(self.pid), *root.children(recursive=True)]
        for process in self._processes:
            process.suspend()

    def resume(self) -> None:
        for process in self._processes:
            process.resume()

    def take_turn(self) -> float:
        """Returns its steps per second."""
        self.resume()
        before, since = read_steps(self._folder), time.monotonic()
        time.sleep(TURN_SECONDS)
        rate = (read_steps(self._folder) - before) / (time.monotonic() - since)
        self.suspend()
        return rate


@contextlib.contextmanager
def training(flags: str, variables: Variables) -> Iterator[Training]:
    command = [sys.executable, "-m", "a3c", "train", *flags.split(), "--steps", "1G", "--seed", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, env=variables | {"METER_DIR": folder}, cwd=folder, **quiet)
        try:
            yield Training(process, Path(folder))
        finally:
            stop(process)


def compare_start_up(flags: str, trees: list[Variables], pairs: int) -> str:
    milliseconds: list[list[float]] = [[], []]
    for side in alternated(pairs):
        with training(flags, trees[side]) as run:
            milliseconds[side].append(1000 * run.start_up)
    return summary("start-up, ms", *milliseconds)


def compare_running(flags: str, trees: list[Variables], pairs: int) -> list[str]:
    rates: list[list[float]] = [[], []]
    with contextlib.ExitStack() as stack:
        runs = []
        for variables in trees:
            runs.append(run := stack.enter_context(training(flags, variables)))
            time.sleep(WARM_UP_SECONDS)
            run.suspend()
            stack.callback(run.resume)
        for side in alternated(pairs):
            rates[side].append(runs[side].take_turn())
        base, tree = (tree_pss_mb(run.pid) for run in runs)
    return [summary("steps/s", *rates), f"memory, MB: {base:.1f} -> {tree:.1f}, ratio {tree / base:.3f}"]


def alternated(pairs: int) -> list[int]:
    """0 for the base and 1 for the tree. Each goes first in every other pair."""
    return [side for pair in range(pairs) for side in (pair % 2, 1 - pair % 2)]


def summary(name: str, base: list[float], tree: list[float]) -> str:
    """The medians, and the median of the ratios within pairs."""
    ratios = [after / before for before, after in zip(base, tree, strict=True)]
    low, ratio, high = statistics.quantiles(ratios)
    medians = f"{statistics.median(base):,.0f} -> {statistics.median(tree):,.0f}"
    return f"{name}: {medians}, ratio {ratio:.3f} (quartiles {low:.2f} and {high:.2f})"


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its endless runs end with it
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a commit")
    parser.add_argument("cases", nargs="*", help=f"all by default, or some of {', '.join(CASES)}")
    parser.add_argument("--launches", type=int, default=15, help="of each side, per case")
    parser.add_argument("--turns", type=int, default=60, help="of each side, per case")
    parser.add_argument("--flags", default="", help="for both sides, to pin a default that has changed")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    with installed(arguments.base) as base, installed(None) as tree:
        for case in arguments.cases or CASES:
            flags = f"{CASES[case]} {arguments.flags}"
            lines = compare_running(flags, [base, tree], arguments.turns)
            lines.append(compare_start_up(flags, [base, tree], arguments.launches))
            print(case, *lines, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
