"""SBX's SAC on 8 envs: peer_sbx.py {race,final} ENV_ID SEED STEPS EPISODES.

`race` has SBX's own sizes, and keeps a policy every few steps. `final` has the widths and the minibatch of
a3c's SAC, makes 0.5 updates a step, and keeps the last. Once training is over, it prints a line of JSON for
each policy: when it was made, from how many steps, and its greedy return.
"""

import json
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
from greedy import greedy_return
from sbx import SAC
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

ENVS, SNAPSHOT_STEPS = 8, 96  # a3c's runs keep a policy about as often
SETTINGS = {
    "race": {"gradient_steps": 8},
    "final": {
        "gradient_steps": 4,
        "batch_size": 128,
        "policy_delay": 2,
        "learning_starts": 2000,
        "policy_kwargs": {"net_arch": {"pi": [64, 64], "qf": [128, 128]}},
    },
}


def main(mode: str, env_id: str, seed: int, steps: int, episodes: int) -> None:
    factories = [lambda: gym.make(env_id)] * ENVS
    envs = SubprocVecEnv(factories, "fork") if mode == "race" else DummyVecEnv(factories)
    trainer = SAC("MlpPolicy", envs, learning_rate=1e-3, seed=seed, **SETTINGS[mode])
    snapshots = []

    def keep(*_: Any) -> bool:
        """JAX's arrays never change, so a reference is a snapshot."""
        if mode == "race" and trainer.num_timesteps % SNAPSHOT_STEPS == 0:
            snapshots.append((time.time(), trainer.num_timesteps, trainer.policy.actor_state))
        return True

    def act(observations: list[np.ndarray]) -> np.ndarray:
        padded = np.resize(observations, (episodes, *observations[0].shape))  # each new shape is compiled
        return trainer.predict(padded, deterministic=True)[0][: len(observations)]

    trainer.learn(steps, callback=keep)
    snapshots.append((time.time(), trainer.num_timesteps, trainer.policy.actor_state))
    envs.close()
    for made_at, made_from, state in snapshots:
        trainer.policy.actor_state = state
        score = greedy_return(act, env_id.removeprefix("metered:Waiting-"), episodes)
        print(json.dumps([made_at, made_from, score]))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
