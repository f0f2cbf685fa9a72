"""Compares steps per second, start-up and memory between a base commit and the working tree.

The two take turns, and each figure is the median of the ratios within pairs. Run nothing else meanwhile.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
WARM_UP_SECONDS = 1


def measure(flags: str, variables: dict[str, str], seed: int, seconds: float) -> dict[str, float]:
    """Steps are counted inside the env. Start-up runs from the launch to the first step."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", "a3c", "train", *flags.split(), "--steps", "1G", "--seed", str(seed)]
        began = time.monotonic()
        process = subprocess.Popen(
            command,
            env=variables | {"METER_DIR": name},
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            while not read_steps(folder):
                if process.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}")
                time.sleep(0.005)
            start_up = time.monotonic() - began
            time.sleep(WARM_UP_SECONDS)
            before, since = read_steps(folder), time.monotonic()
            time.sleep(seconds)
            rate = (read_steps(folder) - before) / (time.monotonic() - since)
            return {"steps/s": rate, "start-up ms": 1000 * start_up, "MB": tree_pss_mb(process.pid)}
        finally:
            stop(process)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a commit")
    parser.add_argument("cases", nargs="*", help=f"all by default, or some of {', '.join(CASES)}")
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    with installed(arguments.base) as base, installed(None) as tree:
        for case in arguments.cases or CASES:
            old, new = [], []
            for seed in range(arguments.pairs):
                turns = [(old, base), (new, tree)]
                for results, variables in turns if seed % 2 else reversed(turns):
                    results.append(measure(CASES[case], variables, seed, arguments.seconds))
            print(case, *(summary(name, old, new) for name in old[0]), sep="\n  ", flush=True)


def summary(name: str, old: list[dict[str, float]], new: list[dict[str, float]]) -> str:
    ratios = [after[name] / before[name] for before, after in zip(old, new, strict=True)]
    base, tree = (statistics.median(result[name] for result in results) for results in (old, new))
    spread = f"pairs from {min(ratios):.2f} to {max(ratios):.2f}"
    return f"{name}: {base:,.0f} -> {tree:,.0f}, ratio {statistics.median(ratios):.3f} ({spread})"


if __name__ == "__main__":
    main()
