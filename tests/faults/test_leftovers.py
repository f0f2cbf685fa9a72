"""What a replaced env leaves behind: daemons and scratch folders."""

import contextlib
from pathlib import Path

import psutil
import pytest

import a3c
from support.commands import goes_on, wait_until


def daemons():
    """The process, the env's index and the scratch folder of each that was ever started."""
    rows = (line.split(" ", 2) for line in Path("daemons").read_text().splitlines())
    return [(int(pid), int(index), Path(folder)) for pid, index, folder in rows]


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(("workers", "envs"), [(2, 1), (1, 2)])
def test_only_the_envs_in_use_have_a_daemon_and_a_folder(start, workers, envs):
    flags = "--env support.faulty:Daemonising --algo impala --batch 32 --steps 1G --report-every 0.1"
    command = start(
        "train", *flags.split(), "--workers", workers, "--envs-per-worker", envs, "--run-dir", "run"
    )
    goes_on()
    started = 3  # the probe's, and one for each env
    for fault, replaced in (("raise", 1), ("segfault", envs)):
        wait_until(lambda started=started: len(daemons()) == started)
        Path(fault).touch()
        started += replaced
        wait_until(lambda started=started: len(daemons()) == started)
        newest = {index: (pid, folder) for pid, index, folder in daemons()}
        assert {pid for pid, _, _ in daemons() if is_alive(pid)} == {pid for pid, _ in newest.values()}
        assert {folder for *_, folder in daemons() if folder.exists()} == {own for _, own in newest.values()}
    command.process.terminate()
    assert command.wait() == 143 and not any(is_alive(pid) for pid, _, _ in daemons())


def test_a_daemon_that_cannot_be_found_does_not_hold_up_the_run(monkeypatch):
    monkeypatch.setenv("A3C_PORTABLE", "1")
    try:
        assert a3c.train("support.faulty:Daemonising", steps=32, workers=1).outcome == "steps"
    finally:
        for pid, _, _ in daemons():
            psutil.Process(pid).kill()
