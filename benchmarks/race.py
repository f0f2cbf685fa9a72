"""Run any training command on a metered environment and report what the environment saw.

    race.py --seconds 60 --target 475 -- a3c train --env metered:Metered-CartPole-v1

The command is stopped at the time limit, or once the mean return of the last ``--window``
episodes reaches the target. Turn the trainer's own evaluation off: its episodes would count.
Prints one JSON object:

    startup_s             launch to the first step
    steps_per_s           environment steps per second after the first fifth of the run
    seconds, steps        launch to the target, start-up included; null where it was not reached
    total_s, total_steps  launch to the last step
    final_return          mean of the last window
    pss_mb                peak proportional memory of the command's process tree
"""

import argparse
import contextlib
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Episode = tuple[float, float]  # finish time, return
TICK_S = 0.1
CURVE_POINTS = 400


class RunFailed(Exception):
    """An entrant crashed, or gave nothing to measure."""


def read_episodes(folder: Path) -> list[Episode]:
    lines = (line for log in folder.glob("*.log") for line in log.read_text().split("\n")[:-1])
    return sorted((float(at), float(score)) for at, score in map(str.split, lines))


def read_steps(folder: Path) -> int:
    return sum(int.from_bytes(file.read_bytes(), sys.byteorder) for file in folder.glob("*.steps"))


def first_reaching(episodes: list[Episode], target: float, window: int) -> float | None:
    total = 0.0
    for i, (at, score) in enumerate(episodes):
        total += score - (episodes[i - window][1] if i >= window else 0.0)
        if i + 1 >= window and total / window >= target:
            return at
    return None


def tree_pss_mb(pid: int) -> float:
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
        own = int(rollup.split("\nPss:")[1].split()[0]) / 1024
    except (OSError, IndexError):  # the process ended while it was being read
        return 0.0
    return own + sum(map(tree_pss_mb, children))


def stop(process: subprocess.Popen[bytes]) -> None:
    for sig in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, sig)
            process.wait(5)


def race(
    command: list[str],
    seconds: float,
    target: float = math.inf,
    window: int = 100,
    *,
    to_end: bool = False,
    cwd: str | None = None,
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as output:
        folder, here = Path(name), str(Path(__file__).resolve().parent)
        path = os.pathsep.join(filter(None, [here, os.environ.get("PYTHONPATH")]))
        env = os.environ | {"METER_DIR": name, "PYTHONPATH": path}
        start, pss = time.time(), 0.0
        process = subprocess.Popen(
            command, env=env, cwd=cwd, stdout=output, stderr=output, start_new_session=True
        )
        counts = [(start, 0)]
        try:
            while time.time() - start < seconds and process.poll() is None:
                time.sleep(TICK_S)
                if (steps := read_steps(folder)) == counts[-1][1]:
                    continue
                counts.append((time.time(), steps))
                if len(counts) % 20 == 5:  # the costly readings, seldom: they take CPU from the trainer
                    pss = max(pss, tree_pss_mb(process.pid))
                    if (
                        not to_end
                        and target < math.inf
                        and first_reaching(read_episodes(folder), target, window)
                    ):
                        break
            episodes, failed = read_episodes(folder), process.returncode
        finally:
            stop(process)
        if failed or len(counts) < 4:
            output.seek(0)
            cause = f"the command failed with status {failed}" if failed else "too short a run to measure"
            raise RunFailed(f"{output.read().decode(errors='replace')[-3000:]}\n{cause}")
    return summarize(counts, episodes, target, window) | {"pss_mb": round(pss)}


def summarize(
    counts: list[tuple[float, int]], episodes: list[Episode], target: float, window: int
) -> dict[str, Any]:
    """`counts` are readings of time and steps, of which the first is the launch."""
    (start, _), *counts = counts
    # The last reading may include time after the last step.
    (since, before), (until, after) = counts[len(counts) // 5], counts[-2]
    reached = first_reaching(episodes, target, window)
    marks = range(len(episodes), 0, -max(1, len(episodes) // CURVE_POINTS))[::-1]
    curve = [
        (round(episodes[n - 1][0] - start, 2), round(mean_return(episodes[max(0, n - window) : n]), 1))
        for n in marks
    ]
    return {
        "startup_s": round(counts[0][0] - start, 1),
        "steps_per_s": round((after - before) / (until - since)),
        "seconds": reached and round(reached - start, 2),
        "steps": reached and next((steps for at, steps in counts if at >= reached), counts[-1][1]),
        "total_s": round(counts[-1][0] - start, 1),
        "total_steps": counts[-1][1],
        "final_return": curve[-1][1] if curve else None,
        "curve": curve,
    }


def mean_return(episodes: list[Episode]) -> float:
    return statistics.fmean(score for _, score in episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--target", type=float, default=math.inf)
    parser.add_argument("--window", type=int, default=100)
    parser.add_argument("--to-end", action="store_true", help="go on past the target")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    result = race(args.command, args.seconds, args.target, args.window, to_end=args.to_end)
    print(json.dumps({name: value for name, value in result.items() if name != "curve"}))
