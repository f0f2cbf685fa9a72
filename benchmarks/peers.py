"""Installs each peer from PyPI in a virtual environment of its own, as they need different Gymnasiums."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIMULATORS = ("gymnasium", "box2d", "pygame-ce", "mujoco", "imageio", "ale-py", "opencv-python-headless")
SB3 = "stable-baselines3==2.9.*"


@dataclass(frozen=True)
class Peer:
    """A package without a version of its own gets the one that a3c is measured with."""

    packages: tuple[str, ...]
    modules: str  # that a run imports
    built_against_them: tuple[str, ...] = ()  # source packages
    build_variables: Mapping[str, str] = field(default_factory=dict)
    build_prelude: str = ""  # a line of Python that runs before the build does


PEERS = {
    "sb3": Peer((SB3, "torch", *SIMULATORS), "stable_baselines3"),
    "sbx": Peer(("sbx-rl==0.28.*", "torch", *SIMULATORS), "sbx"),
    "supersuit": Peer(
        (SB3, "supersuit==3.11.*", "torch", "pettingzoo", "mpe2"), "stable_baselines3, supersuit"
    ),
    "sample_factory": Peer(("sample-factory==2.1.1", "torch"), "sample_factory.train"),
    "rllib": Peer(("ray[rllib]==2.61.*", "torch", "pettingzoo", "mpe2"), "ray.rllib.algorithms"),
    "rltools": Peer(("rltools[mkl]==2.2.*", "gymnasium", "mujoco", "imageio"), "rltools"),
    # Without NO_OCEAN, its build downloads what its own envs need. With nvcc on the PATH, it wants CUDA.
    "pufferlib": Peer(
        ("torch", "numpy<2", "wheel", "heavyball<2"),
        "pufferlib.pufferl",
        ("pufferlib==3.0.0",),
        {"NO_OCEAN": "1", "PATH": os.defpath},
        "import builtins; builtins.c_extension_paths = []",  # its setup.py forgets this under NO_OCEAN
    ),
}


def use_the_whole_processor() -> None:
    """Some machines' settings hold OpenBLAS to an older processor. Entrants inherit the change."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)


def python_of(name: str) -> Path:
    peer, folder = PEERS[name], ROOT / "build/peers" / name
    pins = {line.partition("==")[0].lower(): line for line in (ROOT / "constraints.txt").read_text().split()}
    packages = [pins.get(package, package) for package in peer.packages]
    marker, wanted = folder / "installed", [*packages, *peer.built_against_them]
    if not marker.exists() or marker.read_text().split() != wanted:
        print(f"installing {name} in {folder}", file=sys.stderr, flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [folder / "bin/python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, *packages], check=True)
        if peer.built_against_them:
            next(folder.glob("lib/*/site-packages")).joinpath("prelude.pth").write_text(peer.build_prelude)
            words = [*install, "--no-build-isolation", *peer.built_against_them]
            subprocess.run(words, check=True, env={**os.environ, **peer.build_variables})
        marker.write_text("\n".join(wanted))
    return folder / "bin/python"


def warm_up(name: str) -> None:
    """Reads the peer into the page cache, so that it is not charged for a slow disk."""
    python = python_of(name)
    words = [python, "-c", f"import {PEERS[name].modules}"]
    subprocess.run(words, check=True, capture_output=True, cwd=python.parents[1])  # PufferLib leaves a link
