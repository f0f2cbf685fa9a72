"""A simulator that runs as a child process, on a port and in a folder that a3c hands out.

cd examples && a3c train --env external_simulator:Heater --workers 4 --steps 30k
"""

import socket
import subprocess
import sys
from typing import Any

import gymnasium as gym
import numpy as np

import a3c

# Stands in for a real solver: it reads a heater's power, and answers with the room's temperature.
SOLVER = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rw") as line:
    for command in line:
        word, value = command.split()
        celsius = float(value) if word == "set" else celsius + 0.1 * (10 - celsius) + float(value)
        print(celsius, file=line, flush=True)
"""


class Heater(gym.Env):
    """Keep the room at 21 degrees."""

    observation_space = gym.spaces.Box(0, 50, (1,))
    action_space = gym.spaces.Box(0, 3, (1,))
    version = "1"  # a worker whose simulator has another version is refused

    def __init__(self, context: a3c.EnvContext) -> None:
        with socket.create_server(("127.0.0.1", context.port)) as server:
            self.solver = subprocess.Popen(
                [sys.executable, "-c", SOLVER, str(context.port)], cwd=context.scratch
            )
            self.line = server.accept()[0].makefile("rw")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.steps = 0
        return self.ask("set", self.np_random.uniform(15, 27)), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        celsius, self.steps = self.ask("heat", action[0]), self.steps + 1
        return celsius, -abs(float(celsius[0]) - 21), False, self.steps == 20, {"celsius": celsius[0]}

    def ask(self, word: str, value: float) -> np.ndarray:
        print(word, value, file=self.line, flush=True)
        return np.array([float(self.line.readline())], np.float32)

    def close(self) -> None:
        self.solver.terminate()
        self.solver.wait()
