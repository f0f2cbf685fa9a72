"""Default PPO's steps per second on programs of 1 ms a step, beside a bare loop's. See docs/programs.md."""

import argparse
import os
import select
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import a3c

SOURCE = Path(__file__).with_name("busy_program.c")


def bare_rate(program: Path, count: int, seconds: float) -> float:
    """Answers each program at once with a fixed action, and reads no number."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    running = [subprocess.Popen([program], **pipes) for _ in range(count)]
    inputs = {process.stdout.fileno(): process.stdin for process in running}
    began, steps = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        for output in select.select(inputs, [], [])[0]:
            steps += os.read(output, 4096).count(b"result")
            inputs[output].write(b"step 0.5\n")
    for process in running:
        process.communicate(b"close\n")
    return steps / seconds


def our_rate(program: Path, count: int, seconds: float) -> float:
    """From the first line of metrics that has steps to the last before the end."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        settings = {"workers": count, "time_limit": seconds + 2, "run_dir": Path(folder, "run")}
        a3c.train(program=[str(program)], callback=lines.append, quiet=True, **settings)
    first, *_, last, _ = (line for line in lines if line["steps"])
    return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program, shares = Path(folder, "busy"), []
        subprocess.run(["cc", "-O2", "-o", program, SOURCE], check=True)
        for _ in range(arguments.rounds):
            bare, ours = (
                rate(program, arguments.programs, arguments.seconds) for rate in (bare_rate, our_rate)
            )
            shares.append(ours / bare)
            print(f"bare loop {bare:,.0f} steps/s, PPO {ours:,.0f}: {ours / bare:.0%}", flush=True)
    print(f"median {statistics.median(shares):.0%}")


if __name__ == "__main__":
    main()
