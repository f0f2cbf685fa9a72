"""One run takes a thousand faults of every kind. Its accounts are checked against the env's own count."""

import contextlib
import os
import random
import signal
import tempfile
from pathlib import Path

import pytest

import a3c
from a3c.storage.checkpoint import Checkpoint
from support.commands import address, checkpoints, status, steps, wait_until, workers
from support.proxy import Proxy
from support.unreliable import finished_steps

ENV = "support.unreliable:Unreliable"
FAULTS = {
    "nan": 400,
    "raise": 150,
    "segfault": 150,
    "kill": 200,
    "hang": 35,
    "cut": 30,
    "learner": 25,
    "stop": 10,
}
WORKERS = 4  # half of them on a remote host


class Soak:
    def __init__(self, start, scratch, flags):
        self.start, self.variables, self.rewound = start, {"TMPDIR": scratch}, 0
        limits = ("--env-timeout", 2, "--link-timeout", 5, "--checkpoint-every", 0.5, "--report-every", 0.05)
        settings = ("--env", ENV, "--env-arg", "watches=True", "--workers", 2, "--listen", "127.0.0.1:0")
        self.commands = [start("train", *settings, *limits, *flags, "--run-dir", "run", env=self.variables)]
        self.proxy = Proxy(address())
        attach = ("--connect", self.proxy.address, "--token-file", "run/token")
        self.host = start("worker", *attach, "--env", ENV, "--workers", 2, env=self.variables)
        wait_until(lambda: len(workers()) == WORKERS)

    def inflict(self, fault):
        if fault in ("nan", "raise", "segfault", "hang"):
            Path(fault).touch()
            wait_until(lambda: not Path(fault).exists())
        else:
            getattr(self, fault)()

    def kill(self):
        def killed():
            pids = [worker["pid"] for worker in workers() if worker["pid"]]
            ours = {
                process.pid for command in (self.host, self.commands[-1]) for process in command.processes()
            }
            with contextlib.suppress(ProcessLookupError, IndexError):
                os.kill(random.choice([pid for pid in pids if pid in ours]), signal.SIGKILL)
                return True

        wait_until(killed)

    def cut(self):
        wait_until(self.proxy.hang_up)

    def learner(self):
        """Steps since the last checkpoint go out of the count, as the weights that learned them are gone."""
        newest = checkpoints()[-1:]
        wait_until(lambda: checkpoints()[-1:] != newest)
        seen = status()["time"]
        before = wait_until(lambda: (now := status())["time"] > seen and now)
        os.kill(before["learner_pid"], signal.SIGKILL)
        self.rewound += max(0, before["metrics"]["steps"] - Checkpoint.load(checkpoints()[-1]).counters.steps)
        wait_until(lambda: status()["learner_pid"] != before["learner_pid"])

    def stop(self):
        self.commands[-1].process.terminate()
        assert self.commands[-1].wait() == 143
        self.commands.append(self.start("resume", "run", env=self.variables))
        self.commands[-1].says("Training")
        wait_until(lambda: status()["pid"] == self.commands[-1].pid and workers())


@pytest.mark.soak
@pytest.mark.parametrize(
    ("env", "algo", "total", "score"),
    [("CartPole-v1", "ppo", 400_000, 475), ("Pendulum-v1", "sac", 60_000, -200)],
)
def test_a_run_takes_a_thousand_faults(start, env, algo, total, score):
    faults = [fault for fault, times in FAULTS.items() for _ in range(times)]
    random.Random(0).shuffle(faults)
    with tempfile.TemporaryDirectory() as scratch:
        pause = 0.0003 if algo == "ppo" else 0.002
        flags = ("--algo", algo, "--env-arg", f"env={env}", "--env-arg", f"pause={pause}", "--steps", "1G")
        soak = Soak(start, scratch, (*flags, "--seed", 1))
        with soak.proxy:
            for done, fault in enumerate(faults):
                wait_until(lambda done=done: steps() >= 0.8 * total * done / len(faults))
                soak.inflict(fault)
            soak.host.process.terminate()
            assert soak.host.wait() == 143
        soak.commands[-1].process.terminate()
        assert soak.commands[-1].wait() == 143
        lost = finished_steps() - steps() - soak.rewound
        print(f"{finished_steps()} finished, {steps()} counted, {soak.rewound} rewound, {lost} lost")
        assert steps() <= finished_steps() and lost < 0.01 * finished_steps()
        # Without an end in sight the learning rate has stayed high, so the last stretch lets it fall.
        last = start("resume", "run", "--steps", round(1.25 * steps()), env=soak.variables)
        assert last.wait(1800) == 0
        for command in (*soak.commands, soak.host, last):
            command.leaves_nothing()
        assert os.listdir(scratch) == []
    result = a3c.Run(Path("run"), "steps", {}).evaluate(episodes=50)
    print(f"greedy return {result['return_mean']}")
    assert result["return_mean"] >= score and len(faults) == 1000
