"""Memory, descriptors and lag over time: under random kills, with 256 actors, or behind a slow learner."""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from race import stop, tree_pss_mb

from a3c.learner.rules.impala import Impala

A3C = Path(sys.executable).with_name("a3c")
UNEVEN = ["--env", "metered:Uneven-CartPole-v1"]
TRIALS = {
    "kills": (1200, [*UNEVEN, "--algo", "impala", "--workers", "4", "--listen", "127.0.0.1:0"]),
    "crowd": (60, ["--env", "endurance:waiting_env", "--algo", "impala", "--workers", "256"]),
    "slow-learner": (
        60,
        ["--env", "CartPole-v1", "--algo", "endurance:Slowed", "--batch", "256", "--workers", "4"],
    ),
}


class Slowed(Impala):
    def update(self, batch, lr):
        began = time.thread_time()
        result = super().update(batch, lr)
        time.sleep(99 * (time.thread_time() - began))
        return result


def waiting_env():
    import gymnasium as gym

    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: time.sleep(0.1) or reward)


def descriptors(pids: list[int]) -> int:
    total = 0
    for pid in pids:
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.num_fds()
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=TRIALS)
    trial = parser.parse_args().trial
    seconds, flags = TRIALS[trial]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        run, environment = (
            Path(folder, "run"),
            os.environ | {"METER_DIR": folder, "PYTHONPATH": str(Path(__file__).resolve().parent)},
        )
        commands = [["train", *flags, "--steps", "1G", "--checkpoint-every", "10", "--run-dir", run]]
        commands += [["worker", "--connect", run, *UNEVEN, "--workers", "4"]] * (trial == "kills")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
        processes = [subprocess.Popen([A3C, *words], env=environment, **quiet) for words in commands]
        for process in processes:
            stack.callback(stop, process)
        pids, began, kills = [process.pid for process in processes], time.monotonic(), 0

        def status() -> dict:
            return json.loads((run / "status.json").read_text())

        for tenth in range(1, 11):
            while (left := began + seconds * tenth / 10 - time.monotonic()) > 0:
                time.sleep(min(left, random.uniform(0, 2)))
                # The last seconds before a reading are quiet, so that every worker is there to be measured.
                if trial == "kills" and left > 8 and time.monotonic() - began > 10:
                    victims = {worker["pid"] for host in status()["hosts"] for worker in host["workers"]}
                    ours = [child for pid in pids for child in psutil.Process(pid).children(recursive=True)]
                    with contextlib.suppress(psutil.Error, IndexError):
                        random.choice([child for child in ours if child.pid in victims]).send_signal(
                            signal.SIGKILL
                        )
                        kills += 1
            if metrics := (run / "status.json").exists() and status()["metrics"]:
                reading = {"seconds": round(time.monotonic() - began), "kills": kills}
                reading |= {"pss_mb": round(sum(map(tree_pss_mb, pids))), "descriptors": descriptors(pids)}
                print(
                    reading
                    | {name: round(metrics[name] or 0, 1) for name in ("workers", "steps_per_s", "lag_mean")},
                    flush=True,
                )


if __name__ == "__main__":
    main()
