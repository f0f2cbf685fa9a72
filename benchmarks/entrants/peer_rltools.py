"""rl-tools' SAC, under a `Judge`. The time in which it compiles itself is left out.

With the one argument `updates`, it makes as many updates as each line of its input says.
"""

import re
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
from greedy import Judge
from rltools import SAC

OUR_SIZES = {
    "ACTOR_HIDDEN_DIM": 64,
    "CRITIC_HIDDEN_DIM": 128,
    "ACTOR_BATCH_SIZE": 128,
    "CRITIC_BATCH_SIZE": 128,
    "ACTOR_TRAINING_INTERVAL": 2,
    "CRITIC_TARGET_UPDATE_INTERVAL": 2,
}
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "small": OUR_SIZES | {"N_WARMUP_STEPS": 2000, "ACTOR_POLYAK": 0.99, "CRITIC_POLYAK": 0.99},
}


class Free(gym.Env):
    """Has HalfCheetah's sizes, and only hands out observations that were drawn before."""

    spec = gym.envs.registration.EnvSpec("Free-v0", max_episode_steps=1000)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (17,))
    action_space = gym.spaces.Box(-1, 1, (6,))
    _observations, _steps = list(np.random.default_rng(0).standard_normal((1009, 17), np.float32)), 0

    def reset(self, **_: Any) -> Any:
        return self._observations[0], {}

    def step(self, action: Any) -> Any:
        self._steps += 1
        return self._observations[self._steps % 1009], self._steps % 3 - 1.0, False, False, {}


def serve_updates() -> None:
    limits = {"STEP_LIMIT": 100_000, "enable_evaluation": False, "interface_name": "updates"}
    state = SAC(Free, **OUR_SIZES, **limits).State(0)
    for _ in range(1000):  # past its warm-up
        state.step()
    print("ready", flush=True)
    for line in sys.stdin:
        for _ in range(int(line)):
            state.step()
        print("done", flush=True)


def race() -> None:
    judge = Judge()
    job = judge.job

    def make() -> gym.Env:
        env = gym.wrappers.RescaleAction(gym.make(job.trained_on), np.float32(-1), np.float32(1))
        env.reset(seed=job.seed)
        return env

    def act(observations: list[np.ndarray]) -> list[np.ndarray]:
        return [rescaled.action(state.action(np.float32(each))) for each in observations]

    rescaled, began = make(), time.time()
    name = re.sub(r"\W", "_", f"{job.trained_on}_{job.settings}")  # of what it has compiled, and keeps
    sac = SAC(
        make, STEP_LIMIT=job.steps, enable_evaluation=False, interface_name=name, **SETTINGS[job.settings]
    )
    judge.excused += time.time() - began
    state, steps = sac.State(job.seed), 0
    while judge.goes_on(steps, act):
        state.step()
        steps += 1


if __name__ == "__main__":
    if sys.argv[1:] == ["updates"]:
        serve_updates()
    else:
        race()
