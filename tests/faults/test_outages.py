"""An env that has worked, and for a while does not."""

import time
from pathlib import Path

import pytest

import a3c
from support.commands import address, steps, wait_until, workers

ENV = "support.faulty:NeedsAServer"
OUTAGE = Path("always-raise")


def turned_away():
    return len(Path("turned-away").read_text()) if Path("turned-away").exists() else 0


@pytest.mark.long
def test_every_host_outlasts_an_outage_of_two_minutes(start):
    flags = f"--env {ENV} --algo impala --steps 1G --workers 1 --listen 127.0.0.1:0 --run-dir run"
    learner = start("train", *flags.split())
    address()
    host = start("worker", "--connect", "run/", "--env", ENV, "--workers", 1)
    wait_until(lambda: len(workers()) == 2 and all(worker["steps"] > 100 for worker in workers()))
    OUTAGE.touch()
    began = time.monotonic()
    wait_until(lambda: time.monotonic() - began > 120)
    before = [worker["steps"] for worker in workers()]
    OUTAGE.unlink()
    wait_until(lambda: all(worker["steps"] > then for worker, then in zip(workers(), before, strict=True)))
    assert learner.process.poll() is None and host.process.poll() is None


def test_a_resume_waits_for_the_env_that_it_trained_on_but_not_for_another(start):
    a3c.train(ENV, algo="impala", batch=32, steps=32, workers=1, run_dir="run")
    OUTAGE.touch()
    with pytest.raises(a3c.RunFailed, match=r"(?s)starting the env failed: .*no licence server"):
        a3c.resume("run", steps="1G", env_args={"pause": 0.002})
    with pytest.raises(a3c.RunFailed, match=r"failed for --patience 0\.1 s"):
        a3c.resume("run", steps="1G", patience=0.1)
    before = turned_away()
    command = start("resume", "run", "--steps", "1G", "--report-every", 0.1)
    wait_until(lambda: turned_away() > before + 4)
    OUTAGE.unlink()
    command.says("Resuming from step")
    wait_until(lambda: steps() > 500)
    assert "trying again for --patience 3600 s" in command.output
