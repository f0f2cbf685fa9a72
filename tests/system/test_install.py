"""The built package works away from the clone, beside files named like its folders."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from a3c.kernels import usable_builds
from support.commands import run

pytestmark = pytest.mark.system
ROOT = Path(__file__).parents[2]


def installed(source):
    """A new virtual environment that borrows our dependencies, but not our editable a3c."""
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: (ROOT / name).exists(), listed.splitlines()):
        Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("clone", name))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    if source == "wheel":
        # The wheel is made from the source archive, which must so be whole.
        run("-m", "build", "--no-isolation", "--outdir", ".", "clone", program=[sys.executable])
        [target] = Path().glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=a3c", "-c", "user.email=a3c@localhost", "commit", "-m", "test"],
        ):
            run("-C", "clone", *words, program=["git"])
        target = f"git+{Path('clone').absolute().as_uri()}"
    Path(sysconfig.get_path("purelib", vars={"base": "venv"}), "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    run(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        target,
        program=["venv/bin/python"],
    )
    Path("empty").mkdir()
    return os.environ | {"PATH": f"{Path('venv/bin').absolute()}:{os.environ['PATH']}", "PYTHONPATH": ""}


def trains_beside_decoys(environment, algo):
    for decoy in ("launch", "learner", "workers"):
        Path("empty", f"{decoy}.py").write_text("raise SystemExit('a decoy was imported')")
    script = "import a3c.workers as own; print(own.__file__)"
    assert (
        str(Path("venv").absolute())
        in run("-c", script, program=["python"], cwd="empty", env=environment).stdout
    )
    words = ["train", "--env", "CartPole-v1", "--algo", algo, "--steps", 1000]
    assert "finished its steps" in run(*words, program=["a3c"], cwd="empty", env=environment).stdout


def kernels_in(environment):
    script = "import a3c.kernels as own; print(own.usable_builds())"
    return run("-c", script, program=["python"], cwd="empty", env=environment).stdout.strip()


def test_from_a_git_url_with_no_compiler_it_trains_beside_decoys_and_inside_its_own_clone(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    environment = installed("git")
    assert kernels_in(environment) == "[]"
    for algo in ("a3c", "dqn"):
        trains_beside_decoys(environment, algo)
    run("train", "--env", "CartPole-v1", "--steps", 100, program=["a3c"], cwd="clone", env=environment)
    run(
        "-c",
        "import a3c; a3c.train('CartPole-v1', steps=100)",
        program=["python"],
        cwd="clone",
        env=environment,
    )


def test_from_a_wheel_the_manual_runs_in_an_empty_folder_and_it_trains_beside_decoys():
    environment = installed("wheel")
    assert kernels_in(environment) == str(usable_builds())
    for page in ("README.md", "docs/tutorial.md", "docs/replay.md"):
        blocks = re.findall(r"^```(python|toml|console)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
        assert blocks
        for language, text in blocks:
            if named := re.match(r"# (\w+\.(?:py|toml))\n", text):
                Path("empty", named[1]).write_text(text)
            elif language == "python":
                run("-c", text, program=["python"], cwd="empty", env=environment)
            for command in re.findall(r"^\$ (.*)", text, re.M):
                run("-c", command, program=["bash"], cwd="empty", env=environment)
    for algo in ("impala", "dqn"):
        trains_beside_decoys(environment, algo)
