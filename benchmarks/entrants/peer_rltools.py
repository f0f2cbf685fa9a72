"""rl-tools' SAC. It compiles itself for each env and setting, and then keeps the result.

    peer_rltools.py updates          makes as many updates as each line of input says, on an env that is free
    peer_rltools.py ENV_ID SEED STEPS SNAPSHOT_STEPS EPISODES

The second prints a line of JSON for every SNAPSHOT_STEPS: the seconds of training so far, the steps, and the
greedy return. The clock stands still while it compiles or is scored.
"""

import json
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
from rltools import SAC

OUR_SIZES = {
    "ACTOR_HIDDEN_DIM": 64,
    "CRITIC_HIDDEN_DIM": 128,
    "ACTOR_BATCH_SIZE": 128,
    "CRITIC_BATCH_SIZE": 128,
    "ACTOR_TRAINING_INTERVAL": 2,
    "CRITIC_TARGET_UPDATE_INTERVAL": 2,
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


if __name__ == "__main__":
    serve_updates()
