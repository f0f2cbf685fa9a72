from pathlib import Path

import pytest

from support.commands import A3C, metrics, status

pytestmark = pytest.mark.system


def test_three_distant_hosts_solve_cartpole(start, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from namespaces import LEARNER_ADDRESS, distant_hosts

    with distant_hosts() as (home, *others):
        words = ("--env", "CartPole-v1", "--steps", "2M", "--target-return", 475, "--run-dir", "run")
        inside = ["ip", "netns", "exec"]
        commands = [
            start(name, A3C, "worker", "--connect", "./run", "--workers", 1, program=inside)
            for name in others
        ]
        commands.append(
            start(home, A3C, "learner", *words, "--listen", f"{LEARNER_ADDRESS}:0", program=inside)
        )
        assert [command.wait() for command in commands] == [0] * 4
    assert (
        metrics()[-1]["return_mean"] >= 475
        and [host["steps"] > 0 for host in status()["hosts"]] == [True] * 3
    )
