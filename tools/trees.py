"""Runs the a3c of any commit, or of the working tree, on this Python's dependencies."""

import compileall
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SUBPACKAGES = ("workers", "learner", "launch")


@contextlib.contextmanager
def installed(commit: str | None) -> Iterator[dict[str, str]]:
    """Gives the environment variables under which `python -m a3c` is that commit, or for None the tree.

    Both are copied into their installed shape and compiled, so that neither starts sooner than the other.
    The envs in tests/support and benchmarks come from the working tree either way.
    """
    with tempfile.TemporaryDirectory() as name:
        source = _checked_out(commit, Path(name, "source")) if commit else ROOT
        site = Path(name, "site")
        shutil.copytree(source / "a3c", site / "a3c")
        for folder in SUBPACKAGES:
            shutil.copytree(source / folder, site / "a3c" / folder)
        compileall.compile_dir(site, quiet=1)
        path = os.pathsep.join(map(str, [site, ROOT / "tests", ROOT / "benchmarks"]))
        yield os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}


def _checked_out(commit: str, folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    if subprocess.run(["git", "archive", "--output", archive, commit], cwd=ROOT).returncode:
        raise SystemExit(f"git cannot check out {commit!r}")
    shutil.unpack_archive(archive, folder)
    if (folder / "a3c/kernels").exists():
        words = [sys.executable, "setup.py", "build_ext", "--inplace"]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return folder
