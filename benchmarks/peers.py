"""Installs each peer from PyPI in a virtual environment of its own, as they need different Gymnasiums."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIMULATORS = ("gymnasium", "box2d", "pygame-ce", "mujoco", "imageio", "ale-py", "opencv-python-headless")
# The peer's own packages, and those that it takes in the version that a3c is measured with.
PEERS = {
    "sb3": (["stable-baselines3==2.9.*"], ("torch", *SIMULATORS)),
    "sbx": (["sbx-rl==0.28.*"], ("torch", *SIMULATORS)),
    "supersuit": (["stable-baselines3==2.9.*", "supersuit==3.11.*"], ("torch", "pettingzoo", "mpe2")),
    "sample_factory": (["sample-factory==2.1.1"], ("torch",)),
    "rllib": (["ray[rllib]==2.61.*"], ("torch", "pettingzoo", "mpe2")),
}
MODULES = {
    "sb3": "stable_baselines3",
    "sbx": "sbx",
    "supersuit": "stable_baselines3, supersuit",
    "sample_factory": "sample_factory.train",
    "rllib": "ray.rllib.algorithms",
}


def python_of(peer: str) -> Path:
    own, shared = PEERS[peer]
    pins = {
        line.partition("==")[0].lower(): line for line in (ROOT / "constraints.txt").read_text().split("\n")
    }
    packages = [*own, *(pins.get(name, name) for name in shared)]
    folder = ROOT / "build/peers" / peer
    marker = folder / "installed"
    if not marker.exists() or marker.read_text().split() != packages:
        print(f"installing {own[0]} in {folder}", file=sys.stderr, flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
        marker.write_text("\n".join(packages))
    return folder / "bin/python"


def warm_up(peer: str) -> None:
    """Reads the peer into the page cache, so that it is not charged for a slow disk."""
    subprocess.run([python_of(peer), "-c", f"import {MODULES[peer]}"], check=True, capture_output=True)
