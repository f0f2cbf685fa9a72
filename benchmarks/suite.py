"""Races a3c against its peer and the no-learning limit, taking turns, and prints medians and ranges."""

import argparse
import math
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from race import race

HERE = Path(__file__).resolve().parent
PEER = HERE.parent / "build/peers/sb3"
PEER_PACKAGES = (
    "stable-baselines3",
    "torch",
    "gymnasium",
    "box2d",
    "pygame-ce",
    "ale-py",
    "opencv-python-headless",
)
LIMIT_SECONDS = 8
COLUMNS = ("seconds", "steps", "steps_per_s", "startup_s", "pss_mb")


@dataclass(frozen=True)
class Contest:
    entrants: dict[str, str]
    seeds: int
    seconds: float
    target: float = math.inf


def ours(env: str, flags: str) -> str:
    return f"{{a3c}} train --env {env} --seed {{seed}} --run-dir {{folder}} {flags}"


def against_ppo(env: str, envs: str, limit: str = "", **flags: str) -> dict[str, str]:
    return {
        **{name.replace("_", " "): ours(f"metered:{env}", own) for name, own in flags.items()},
        "SB3 PPO": f"{{peer}} {{here}}/peer_sb3.py ppo {env} {{seed}} {envs}",
        "limit": f"{{python}} {{here}}/limit.py {env} {limit}",
    }


CONTESTS = {
    "cartpole": Contest(
        against_ppo(
            "Metered-CartPole-v1",
            "",
            A3C_with_16_workers="--preset cartpole --algo a3c --workers 16",
            IMPALA="--preset cartpole --algo impala",
            PPO="--preset cartpole",
        ),
        seeds=5,
        seconds=120,
        target=475,
    ),
    "uneven": Contest(
        against_ppo(
            "Uneven-CartPole-v1", "16", "16", PPO="--preset cartpole --workers 16 --envs-per-worker 1"
        ),
        3,
        600,
        475,
    ),
    "lunarlander": Contest(
        against_ppo("Metered-LunarLander-v3", "", PPO="--preset lunarlander"), 3, 600, 200
    ),
    "pong": Contest(
        {
            "IMPALA": ours("PongNoFrameskip-v4", "--algo impala --wrapper metered:VectorMeter"),
            "SB3 A2C": "{peer} {here}/peer_sb3_pong.py {seed}",
        },
        seeds=3,
        seconds=40,
    ),
}


def install_peer() -> None:
    if not (PEER / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        pins = HERE.parent / "constraints.txt"
        subprocess.run([PEER / "bin/pip", "install", "--quiet", "-c", pins, *PEER_PACKAGES], check=True)
        (PEER / "installed").touch()


def run_once(contest: Contest, name: str, seed: int) -> dict[str, float | None]:
    with tempfile.TemporaryDirectory() as folder:
        fields = {"a3c": Path(sys.executable).with_name("a3c"), "python": sys.executable, "here": HERE}
        fields |= {"peer": PEER / "bin/python", "seed": seed, "folder": folder}
        command = [word.format(**fields) for word in shlex.split(contest.entrants[name])]
        result = (
            race(command, LIMIT_SECONDS, math.inf)
            if name == "limit"
            else race(command, contest.seconds, contest.target)
        )
    if name != "limit" and contest.target < math.inf and result["seconds"] is None:
        result["seconds"] = contest.seconds  # a run that misses the target counts as the whole time
    print(f"{name}, seed {seed}: {result}", file=sys.stderr, flush=True)
    return result


def spread(values: list[float | None]) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    median, low, high = (f"{x:,.10g}" for x in (statistics.median(known), min(known), max(known)))
    return median if low == high else f"{median} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "contests", nargs="*", default=["cartpole"], help=f"of {', '.join(CONTESTS)} (cartpole)"
    )
    parser.add_argument("--seeds", type=int, help="in place of each contest's own number")
    parser.add_argument("--without", action="append", default=[], metavar="ENTRANT")
    arguments = parser.parse_args()
    if strangers := set(arguments.contests) - CONTESTS.keys():
        parser.error(f"no such contest: {', '.join(strangers)}")
    install_peer()
    for title in arguments.contests:
        contest = CONTESTS[title]
        results = {name: [] for name in contest.entrants if name not in arguments.without}
        for seed in range(1, (arguments.seeds or contest.seeds) + 1):
            for name, own in results.items():
                own.append(run_once(contest, name, seed))
        print(f"\n| {title} | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
        for name, own in results.items():
            print(
                f"| {name} | {' | '.join(spread([run[column] for run in own]) for column in COLUMNS)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
