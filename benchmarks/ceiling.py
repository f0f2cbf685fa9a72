"""One learner's ceiling, fed over encrypted TCP by synthetic hosts that replay one rollout as credits allow.

`intake` skips the learning, and so shows what rank 0 can take in however many ranks share the gradients.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import zmq
from race import stop

import a3c
from a3c.config import layers
from a3c.transport import protocol
from a3c.transport.tokens import Token
from a3c.workers.acting.collector import Collector
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.transport.connection import LearnerConnection
from a3c.workers.vitals import Vitals

LOADS = {"vectors": ("CartPole-v1", 16, 16), "frames": ("ALE/Pong-v5", 4, 20)}  # env, envs, steps per rollout
NETWORK = "auto"  # for frames, the Nature CNN at 84x84 in place of the preset's small one
CONNECTIONS = (1, 16, 256)
WARM_UP_SECONDS, SECONDS, WINDOW = 1.5, 5, 2


class Discard(a3c.Rule):
    def update(self, batch, lr):
        return np.zeros(self.policy.layout.size, np.float32), {}


def real_rollout(config):
    rng, vitals = np.random.default_rng(0), Vitals()
    with open_envs(EnvSetup(config, Path()), config.envs_per_worker, 0, rng, vitals) as envs:
        collector = Collector(config, a3c.NetworkPolicy(config, envs.spaces), envs, rng, vitals)
        return collector.policy, [collector.collect() for _ in range(5)][-1]


def feed(run: Path, policy, rollout, count: int, learner: psutil.Process) -> dict[str, float]:
    """The hosts never acknowledge weights, so the learner sends each of them only the first."""
    address = f"tcp://{(run / 'address').read_text().strip()}"
    token = Token.parse((run / "token").read_text())
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        context.set(zmq.MAX_SOCKETS, 4096)
        poller, hosts = zmq.Poller(), {}
        for index in range(count):
            link = stack.enter_context(contextlib.closing(LearnerConnection(context, address, token, 600)))
            digest = link.request(protocol.Hello(), lambda: None).digest
            join = protocol.Join(f"host-{index}", index + 1, 1, policy.spaces, str(policy.layout), digest)
            welcome = link.request(join, lambda: None)
            delivery = protocol.Delivery(welcome.lease, 0, 0, welcome.version, rollout, [], 0)
            hosts[link.socket] = link, (frames := protocol.encode(delivery, compress=True))
            poller.register(link.socket, zmq.POLLIN)
        for link, own in [*hosts.values()] * WINDOW:
            link.forward(own)

        def credits_in(seconds: float) -> float:
            began, credits = time.monotonic(), 0
            while time.monotonic() - began < seconds:
                for socket, _ in poller.poll(100):
                    link, own = hosts[socket]
                    socket.recv_multipart()
                    link.forward(own)
                    credits += 1
            return credits / (time.monotonic() - began)

        credits_in(WARM_UP_SECONDS + count * rollout.observations["observation"].nbytes / 1e8)
        learner.cpu_percent()
        rate = credits_in(SECONDS)
        raw = sum(map(len, protocol.encode(delivery)))
        sizes = {"wire_mb_per_s": rate * sum(map(len, frames)) / 1e6, "raw_mb_per_s": rate * raw / 1e6}
        return {
            "rollouts_per_s": rate,
            "steps_per_s": rate * rollout.steps,
            **sizes,
            "learner_cores": learner.cpu_percent() / 100,
        }


def measure(env: str, length: int, algo: str, policy, rollout, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--env {env} --algo {algo} --rollout {length} --batch 256 --credits {WINDOW} --steps 1G"
        flags += f" --link-timeout 600 --hidden 64 64 --network {NETWORK}"
        command = [
            Path(sys.executable).with_name("a3c"),
            "learner",
            *flags.split(),
            "--listen",
            "127.0.0.1:0",
            "--run-dir",
            folder,
        ]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True
        )
        try:
            while not Path(folder, "address").exists() and process.poll() is None:
                time.sleep(0.1)
            learner = psutil.Process(json.loads(Path(folder, "status.json").read_text())["learner_pid"])
            return feed(Path(folder), policy, rollout, count, learner)
        finally:
            stop(process)


def main() -> None:
    for load, (env, envs, length) in LOADS.items():
        policy, rollout = real_rollout(
            layers.resolve({"env": env, "envs_per_worker": envs, "rollout": length, "network": NETWORK})
        )
        for work, algo in (("learning", "impala"), ("intake", "ceiling:Discard")):
            for count in CONNECTIONS:
                result = measure(env, length, algo, policy, rollout, count)
                print(
                    load,
                    work,
                    f"{count} connections",
                    {name: round(x, 2) for name, x in result.items()},
                    flush=True,
                )


if __name__ == "__main__":
    main()
