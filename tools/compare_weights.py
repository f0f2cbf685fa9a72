"""Trains `--sync` runs on a base commit and on the working tree, and compares them bit for bit.

Use it to show that a refactoring leaves the arithmetic alone. It exits with 1 if any run differs.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from trees import installed

COMMON = "--sync --seed 7 --workers 2 --preset none --rollout 16 --steps 1024 --minibatch 32"
# IMPALA's defaults differ between releases, so its cases give each of them.
IMPALA = "--lr 2e-3 --reward-scale 1 --gae-lambda 0.95 --entropy 0.003 --epsilon 1e-5 --initial-sigma 0.5"
TASKS = "support.tasks"
ALGORITHMS = ("ppo", "impala", "a2c", "trpo", "acktr")
NETWORKS = {
    "numpy": "--env CartPole-v1 --envs-per-worker 4",
    "torch": "--env CartPole-v1 --envs-per-worker 4 --backend torch",
    "numpy-one-env": "--env CartPole-v1",
    "numpy-one-env-continuous": "--env Pendulum-v1",
}
CASES = {
    f"{algo}-{network}": f"--algo {algo} {flags}"
    for algo in ALGORITHMS
    for network, flags in NETWORKS.items()
} | {
    "adaptive-kl": "--env Pendulum-v1 --envs-per-worker 4 --objective adaptive-kl --value-clip 0.2",
    "sigma-output": f"--env {TASKS}:Mixed --sigma output",
    "discrete-start": f"--env {TASKS}:Awkward --env-arg kind=discrete-start",
    "float64": f"--env {TASKS}:Awkward --env-arg kind=float64 --network linear",
    "not-normalised": "--env Acrobot-v1 --no-normalize-observations --no-normalize-rewards --clip-rewards",
    "discrete-observations": "--env FrozenLake-v1 --algo impala",
    "mask": f"--env {TASKS}:Masked --envs-per-worker 2",
    "lstm": f"--env {TASKS}:Everything --recurrent lstm --envs-per-worker 4 --epochs 2",
    "gru": f"--env {TASKS}:Recall --recurrent gru --algo impala",
    "cnn": f"--env {TASKS}:ImageAndVector --envs-per-worker 4 --algo impala",
    "cnn-fast": f"--env {TASKS}:LargeImageAndVector --network cnn-fast --envs-per-worker 4 --epochs 2",
    "cnn-fast-raw": f"--env {TASKS}:LargeImageAndVector --network cnn-fast --no-normalize-observations"
    " --envs-per-worker 4 --algo impala",
    "own-model": "--env CartPole-v1 --model support.models:plain --envs-per-worker 4",
    "vector": "--env CartPole-v1 --vector --envs-per-worker 4",
    "vector-same-step": f"--env {TASKS}:vector_counter --env-arg mode=SameStep --envs-per-worker 3",
    "lives": f"--env {TASKS}:Lives --life-loss",
    "failures": "--env support.faulty:Poisoned --env-arg what=raise --env-arg every=200",
    "serial": "--env CartPole-v1 --serial",
}


def train(flags: str, variables: dict[str, str]) -> dict[str, np.ndarray]:
    """Every tensor of the last checkpoint: weights, normaliser statistics, and the optimiser's state."""
    if "--algo impala" in flags:
        flags += f" {IMPALA}"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "a3c", "train", *COMMON.split(), *flags.split(), "--run-dir", "run"]
        result = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
        if result.returncode:
            raise SystemExit(f"{' '.join(command)}\n{result.stderr}")
        return safetensors.numpy.load_file(max(Path(folder, "run/checkpoints").glob("step-*")))


def differences(base: dict[str, np.ndarray], tree: dict[str, np.ndarray]) -> list[str]:
    changed = {name for name in base.keys() & tree.keys() if base[name].tobytes() != tree[name].tobytes()}
    return sorted(changed | (base.keys() ^ tree.keys()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a commit")
    parser.add_argument("cases", nargs="*", help=f"all by default, or some of {', '.join(CASES)}")
    parser.add_argument("--tree-flags", default="", help="for the working tree alone, to undo a new default")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    status = 0
    with installed(arguments.base) as base, installed(None) as tree:
        for case in arguments.cases or CASES:
            before, after = train(CASES[case], base), train(f"{CASES[case]} {arguments.tree_flags}", tree)
            if names := differences(before, after):
                status = 1
            print(f"{case}: {'DIFFERS in ' + ', '.join(names) if names else 'identical'}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
