"""Several learners on torch.distributed."""

import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

from support.commands import A3C, address, checkpoints, free_port, goes_on, metrics, run, wait_until

pytestmark = pytest.mark.system
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def test_two_ranks_hold_identical_weights_and_match_one_learner(start):
    assert start(f"--master-port={free_port()}", "-m", "support.ranks", program=TORCHRUN).wait() == 0
    first, second, alone = (np.load(f"{name}.npy") for name in ("rank-0", "rank-1", "alone"))
    assert len(first) == 6 and np.abs(first[-1] - first[0]).max() > 0.01
    assert first.tobytes() == second.tobytes()
    assert_allclose(first, alone, atol=2e-5)


def test_two_ranks_solve_cartpole_through_the_death_of_one(start):
    words = [
        "learner",
        "--env",
        "support.faulty:Fragile",
        "--preset",
        "cartpole",
        "--algo",
        "impala",
        "--listen",
        "127.0.0.1:0",
    ]
    words += ["--steps", "3M", "--target-return", 475, "--checkpoint-every", 0.5, "--run-dir", "run"]
    words += ["--envs-per-worker", 8, "--rollout", 8, "--batch", 128, "--lr", 4e-3, "--report-every", 0.2]
    Path("brake").touch()
    torchrun = start(
        f"--master-port={free_port()}", "--max-restarts=2", "--no-python", A3C, *words, program=TORCHRUN
    )
    worker = start("worker", "--connect", "./run", "--env", "support.faulty:Fragile", "--workers", 1)
    wait_until(lambda: checkpoints() and metrics() and metrics()[-1]["updates"])
    [second] = [rank for rank in psutil.Process(torchrun.pid).children() if rank.environ().get("RANK") == "1"]
    second.kill()
    torchrun.says("Resuming from step")
    Path("brake").unlink()
    assert torchrun.wait() == worker.wait() == 0 and metrics()[-1]["return_mean"] >= 475


def by_hand(start, port, restarts, *words):
    variables = {"WORLD_SIZE": "2", "MASTER_ADDR": "localhost", "MASTER_PORT": str(port)}
    return [
        start(*words, env=variables | {"RANK": str(rank), "TORCHELASTIC_RESTART_COUNT": str(count)})
        for rank, count in enumerate(restarts)
    ]


def test_ranks_meet_whatever_their_restart_counts_and_listen_only_where_the_manual_says(start):
    port, words = free_port(), ("learner", "--env", "CartPole-v1", "--algo", "impala", "--run-dir", "run")
    words += ("--workers", 1, "--steps", "1G", "--listen", "127.0.0.2:0")
    ranks = by_hand(start, port, (0, 2), *words)
    goes_on()
    listening = [
        [own.laddr for each in rank.processes() for own in each.net_connections() if own.status == "LISTEN"]
        for rank in ranks
    ]
    for_workers = ("127.0.0.2", int(address().rpartition(":")[2]))
    assert {for_workers, ("127.0.0.1", port)} <= set(listening[0])
    assert [len(own) for own in listening] == [4, 2]  # each rank has two of gloo's
    assert {own.ip for own in (*listening[0], *listening[1]) if own != for_workers} == {"127.0.0.1"}
    assert run("stop", "run") and [rank.wait() for rank in ranks] == [0, 0]
