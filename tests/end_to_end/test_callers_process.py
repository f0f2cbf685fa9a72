"""a3c as a guest: in a program with threads or children of its own, in a pipe, or under an odd TMPDIR."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import a3c
from a3c.launch.cli import main
from support.commands import A3C, metrics, run

THREADS = """
import logging, os, sys
from concurrent.futures import ThreadPoolExecutor
import a3c

def state():
    logger = logging.getLogger("a3c")
    return sys.modules["__main__"], dict(os.environ), logger.level, logger.propagate, list(logger.handlers)

def train(seed):
    return a3c.train("CartPole-v1", steps=600 * seed, seed=seed, workers=2, run_dir=f"run-{seed}").outcome

a3c.train
before = state()
with ThreadPoolExecutor(3) as pool:
    assert list(pool.map(train, (1, 2, 3))) == ["steps"] * 3
assert state() == before
"""
OWN_CHILDREN = """
import multiprocessing, os, signal
import a3c

def report(queue):
    queue.put((signal.pthread_sigmask(signal.SIG_BLOCK, []), open("/proc/self/environ").read()))

if __name__ == "__main__":
    a3c.train("CartPole-v1", steps=100, workers=1)
    multiprocessing.set_start_method("forkserver")
    queue = multiprocessing.Queue()
    multiprocessing.Process(target=report, args=(queue,)).start()
    blocked, environment = queue.get()
    assert not blocked and "OPENBLAS_NUM_THREADS" not in environment
    print("untouched")
"""


def test_runs_in_three_threads_keep_their_own_logs_and_leave_the_process_as_it_was():
    run("-c", THREADS, program=[sys.executable])
    for seed in (1, 2, 3):
        log = Path(f"run-{seed}/log.txt").read_text()
        assert [other for other in (1, 2, 3) if f"run-{other}" in log] == [seed]


def test_the_callers_own_fork_server_is_untouched(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    Path("script.py").write_text(OWN_CHILDREN)
    assert "untouched" in run("script.py", program=[sys.executable]).stdout


def test_a_tmpdir_that_is_too_long_for_a_socket(tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    words = "train --env CartPole-v1 --steps 100 --workers 1"
    assert "finished its steps" in run(*words.split(), env=os.environ | {"TMPDIR": str(folder)}).stdout
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("unbuffered", "status"), [("", 0), ("1", 141)])
def test_output_into_a_pipe_whose_reader_has_gone(unbuffered, status):
    a3c.train("CartPole-v1", steps=100, run_dir="run", serial=True)
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end) as pipe:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run([A3C, "status", "run"], stdout=pipe, stderr=subprocess.PIPE, env=environment)
    assert (done.returncode, done.stderr) == (status, b"")


def test_an_envs_control_codes_stay_text(capsys):
    env = ["--env", "support.faulty:Colourful"]
    assert main(["train", *env, "--steps", "300", "--workers", "1", "--run-dir", "run"]) == 0
    [key] = [key for key in metrics()[-1] if key.startswith("info/")]
    assert main(["plot", "run", "--metric", key, "--csv"]) == 0 and main(["check", *env]) == 1
    shown = "".join(capsys.readouterr()) + Path("run/log.txt").read_text()
    assert "\x1b" not in shown and "\r" not in shown and "[31mdiverged" in shown
