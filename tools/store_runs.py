"""Stores small runs made by one commit, each with what its policy does, for tests/released to check.

Run it for a new format. Stored runs stand for what users have on disk, so they are never made again.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from trees import ROOT, installed

COMMON = "--seed 1 --workers 1 --preset none --envs-per-worker 8 --hidden 16 --report-every 60"
REPLAY = "--steps 4k --replay-size 2k"
TEACHER = "--teacher support.stored:nearly --teacher-steps 200"
TABLES = "--task {} --task {'weight':2} --stage {'until-steps':1000} --stage {}"
RUNS = {
    "a3c": "--env CartPole-v1 --algo a3c --steps 30k --lr 3e-3",
    "acktr": "--env CartPole-v1 --algo acktr --steps 16k",
    "recurrent": "--env CartPole-v1 --recurrent lstm --recurrent-size 8 --steps 40k --lr 1e-2 --epochs 4",
    "dict-mask": "--env support.stored:Valves --steps 8k --lr 3e-3 --objective adaptive-kl",
    "cnn-fast": "--env support.stored:Lamp --network cnn-fast --algo impala --steps 3k --lr 5e-4",
    "any-image": "--env support.stored:Tiles --steps 3k",
    "own-algorithm": "--env CartPole-v1 --algo support.stored:DECLARED --steps 16k --sharpness 2",
    "sac": f"--env support.stored:Dial --algo sac --critic-hidden 16 {REPLAY}",
    "td3": f"--env support.stored:Dial --algo td3 --critic-hidden 16 {REPLAY}",
    "dqn": f"--env support.stored:Switch --algo dqn {REPLAY}",
    "hindsight": f"--env support.stored:Slider --algo sac --hindsight --critic-hidden 16 {REPLAY}",
    "study": f"--env support.stored:Dial --algo sac --critic-hidden 16 {REPLAY} {TEACHER} {TABLES}",
    "popart": f"--env support.stored:Dial --steps 16k --lr 3e-3 {TEACHER} {TABLES}",
    "two-policies": "--env support.agents:Signal --steps 8k --lr 5e-3",
    "self-play": "--env support.agents:Nim --self-play --steps 12k --lr 3e-3",
    "own-rule": "--env CartPole-v1 --algo support.stored:Reinforce --steps 16k --lr 1e-2 --epochs 3",
}
KEPT = ("config.toml", "run.json", "status.json", "metrics.jsonl")


def store(flags: str, variables: dict[str, str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        words = ["train", *COMMON.split(), *flags.split(), "--run-dir", "run"]
        for command in (["a3c", *words], ["support.behaviour", "run"]):
            subprocess.run([sys.executable, "-m", *command], env=variables, cwd=folder, check=True)
        history = json.loads((run / "run.json").read_text())
        history["starts"][0] |= {"host": "localhost", "command": ["a3c", *words]}  # not this machine's
        (run / "run.json").write_text(json.dumps(history, indent=1))
        shutil.copytree(run / "checkpoints", target / "checkpoints")
        for name in (*KEPT, "behaviour.json"):
            shutil.copy(run / name, target)
        for replay in run.glob("*.bin"):
            shutil.copy(replay, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", help="under tests/stored, such as format-2")
    parser.add_argument("runs", nargs="+", choices=RUNS)
    arguments = parser.parse_args()
    with installed(arguments.commit) as variables:
        for name in arguments.runs:
            store(RUNS[name], variables, ROOT / "tests/stored" / arguments.folder / name)


if __name__ == "__main__":
    main()
