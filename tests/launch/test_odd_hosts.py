import pytest

from a3c.launch.runs.odd_hosts import odd_hosts
from support.commands import run, wait_until, workers

USUAL = {"workers": [{}] * 4, "steps": 4000, "steps_per_s": 40, "worker_seconds": 400, "lag": 1.0}
USUAL |= {"restarts": 1, "lost_episodes": 1, "memory": 800e6}
SLOW = {"steps": 40, "steps_per_s": 0.4}


def lines(odd, usual=None):
    base = USUAL | (usual or {})
    return odd_hosts([base | {"name": "a"}, base | {"name": "b"} | odd, base | {"name": "c"}])


@pytest.mark.parametrize(
    ("odd", "usual", "said"),
    [
        ({"steps_per_s": 8}, None, "2 steps/s a worker, against 10"),
        ({"steps": 4}, SLOW, "0.01 steps/s a worker, against 0.1"),
        ({"restarts": 12}, None, "3 failures a worker, against 0.25"),
        ({"memory": 4000e6}, None, "1,000 MB a worker, against 200"),
        ({"lag": 30.0}, None, "a lag of 30, against 1"),
    ],
)
def test_a_host_that_does_much_worse_is_named(odd, usual, said):
    assert lines(odd, usual) == [f"b stands out: {said}"]


@pytest.mark.parametrize(
    ("odd", "usual"),
    [
        ({"workers": [{}], "steps": 1000, "steps_per_s": 10, "worker_seconds": 100, "memory": 200e6}, None),
        ({"steps_per_s": 0}, SLOW),
        ({"steps": 0, "worker_seconds": 8, "lag": None, "steps_per_s": 0}, None),
        ({"restarts": 4, "lag": 4.0}, None),
    ],
    ids=["smaller", "between slow steps", "just joined", "chance"],
)
def test_others_are_not(odd, usual):
    assert lines(odd, usual) == []


@pytest.mark.long
def test_status_names_a_slow_host(start):
    env = ("--env", "support.faulty:Fragile", "--env-arg", "pause=0.001")
    start("train", *env, "--workers", 1, "--listen", "127.0.0.1:0", "--report-every", 0.2, "--run-dir", "run")
    start("worker", "--connect", "./run", *env, "--env-arg", "pause=0.5", "--workers", 1, "--name", "node9")
    wait_until(lambda: len(workers()) == 2)
    wait_until(lambda: "node9 stands out: " in run("status", "run").stdout)
