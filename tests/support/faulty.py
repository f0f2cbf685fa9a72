"""Simulators that misbehave. Files in the current folder trigger a fault, and record what happened."""

import ctypes
import fcntl
import os
import random
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from support.tasks import Counter, Task


def triggered(name):
    """True for one caller only."""
    try:
        os.unlink(name)
    except FileNotFoundError:
        return False
    return True


def record(name, line=""):
    with open(name, "a") as file:
        file.write(f"{line}\n")


class Fragile(gym.Wrapper):
    """CartPole, with faults on demand."""

    def __init__(self, pause=0.0, closing=0.0, version="1", child=False, slow_worker=None, context=None):
        super().__init__(gym.make("CartPole-v1"))
        self.pause, self.closing, self.version = (
            pause * (50 if context and context.index == slow_worker else 1),
            closing,
            version,
        )
        self.child = subprocess.Popen(["sleep", "600"]) if child else None
        self.braked = Path("brake").exists()
        record("built", os.getpid())

    def step(self, action):
        if self.pause or self.braked:  # at full speed it spends no time looking for faults
            time.sleep(self.pause or 0.02)
            self.braked = Path("brake").exists()
            if triggered("raise") or Path("always-raise").exists():
                raise RuntimeError("the solver diverged")
            if triggered("segfault"):
                ctypes.string_at(0)
            if triggered("hang"):
                hang_holding_the_gil()
        return self.env.step(action)

    def close(self):
        record("closing", os.getpid())
        time.sleep(self.closing)
        record("closed", os.getpid())


class BrakedPendulum(gym.Wrapper):
    """Slow for as long as the file `brake` exists."""

    def __init__(self):
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action):
        if Path("brake").exists():
            time.sleep(0.25)
        return self.env.step(action)


def hang_holding_the_gil():
    record("hanging")
    while True:
        ctypes.PyDLL(None).sleep(600)


class Licensed(Fragile):
    """Its simulator process holds one of `seats` licences, and `close` forgets to end it."""

    def __init__(self, seats):
        super().__init__(pause=0.001)
        for seat in range(seats):
            with open(f"seat-{seat}", "w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                subprocess.Popen(["sleep", "600"], pass_fds=[file.fileno()])
                return
        record("no-licence")


class Daemonising(Fragile):
    """Starts a daemon that has neither its parent, its session nor its environment, and fills its folder."""

    def __init__(self, context):
        super().__init__(pause=0.001)
        (context.scratch / "mesh").touch()
        script = f'sleep 600 & echo "$! {context.index} $0" >> daemons'
        command = ["/bin/sh", "-c", script, context.scratch]
        subprocess.run(command, env={}, start_new_session=True, close_fds=False, check=True)


class NeedsAServer(Fragile):
    """Can neither start nor step while the file `always-raise` exists."""

    def __init__(self, pause=0.001):
        if Path("always-raise").exists():
            record("turned-away")
            raise RuntimeError("no licence server")
        super().__init__(pause)


class PaysItsIndex(Task):
    def __init__(self, context):
        self.index = context.index

    def reward(self, action):
        return self.index


class Poisoned(Counter):
    """Gives one kind of nonsense, or raises, at every `every`-th step."""

    def __init__(self, what, every=50, length=7):
        super().__init__(length)
        self.what, self.every = what, every

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.calls % self.every == 0:
            if self.what == "raise":
                raise RuntimeError("the solver diverged")
            observation, reward = (
                (observation, np.inf) if self.what == "reward" else (observation * np.nan, reward)
            )
        return observation, reward, *rest


def poisoned_vector(num_envs, what):
    return gym.vector.SyncVectorEnv(
        [lambda i=i: Poisoned(what, every=1000 if i else 10) for i in range(num_envs)]
    )


class Witness(Task):
    """Records its context and its first draws from every generator."""

    def __init__(self, context):
        self.context, self.told = context, False

    def step(self, action):
        if not self.told:
            self.told, context = True, self.context
            draws = random.random(), np.random.random(), self.np_random.random()
            record(
                "witness",
                repr((*draws, context.seed, context.port, str(context.scratch), context.role, context.index)),
            )
            assert not list(context.scratch.iterdir())
        if triggered("exit"):
            os._exit(3)
        return super().step(action)


class ThreeValues(Task):
    def step(self, action):
        return super().step(action)[:3]


class WrongShape(Task):
    observation_space = spaces.Box(-1, 1, (3,))


class Wordy(Task):
    observation_space = spaces.Text(5)


class OutOfBounds(Task):
    observation_space = spaces.Box(-0.5, 0.5, (1,))


class Exclusive(Task):
    def __init__(self):
        self.file = open("the-one-port", "w")  # noqa: SIM115
        fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def other_spaces(pause):
    return Task()


def cannot_start():
    raise RuntimeError("no licence server")


class CrashesEarly(Counter):
    def step(self, action):
        if self.calls == 20:
            ctypes.string_at(0)
        return super().step(action)


class Colourful(Counter):
    """Has escape codes in its info, and in an exception whose repr keeps them."""

    class Error(Exception):
        __repr__ = Exception.__str__

    def step(self, action):
        *result, _ = super().step(action)
        if self.calls == 100:
            raise self.Error("\x1b[31mdiverged\r\x1b[2K")
        return *result, {"\x1b[2Jheat\r": 1.0}


class Wide(Task):
    observation_space = spaces.Box(-1, 1, (100_000,))

    def observe(self):
        return np.zeros(100_000, np.float32)
