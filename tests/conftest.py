import os
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def pytest_configure():
    # Real subprocesses import the envs in support/, and torch in this process must not claim every core.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands compiles a3c again
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(tmp_path):
    """Starts `a3c ...` commands, and ends those that a test leaves running."""
    from support.commands import Command

    started = []

    def start(*words, **options):
        started.append(Command(words, tmp_path / f"command-{len(started)}.txt", **options))
        return started[-1]

    yield start
    for command in started:
        command.kill()
        print(f"--- {command.words}\n{command.output[-6000:]}")


@pytest.fixture(autouse=True, scope="session")
def fork_server():
    """With torch preloaded, so that each run through the Python API starts in a moment."""
    from a3c.launch.processes.fork_server import warm_up

    warm_up(torch=True)
