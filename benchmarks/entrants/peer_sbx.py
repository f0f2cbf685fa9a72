"""SBX's SAC on 8 envs, under a `Judge`. The time in which JAX compiles is left out."""

from typing import Any

import gymnasium as gym
import jax
import numpy as np
from greedy import Judge
from sbx import SAC
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

ENVS = 8
SMALL = {
    "batch_size": 128,
    "policy_delay": 2,
    "policy_kwargs": {"net_arch": {"pi": [64, 64], "qf": [128, 128]}},
}
# Its documentation advises a higher rate than the default, and many gradient steps a call.
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {"gradient_steps": 8},
    "small": SMALL | {"gradient_steps": 8},
    "small-long": SMALL | {"gradient_steps": 16, "train_freq": 4, "learning_starts": 2000},
}
COMPILING = ("jaxpr_to_mlir_module_duration", "backend_compile_duration")


def main() -> None:
    judge = Judge()
    job = judge.job

    def excuse(event: str, seconds: float, **_: Any) -> None:
        if event.endswith(COMPILING):
            judge.excused += seconds

    def act(observations: list[np.ndarray]) -> np.ndarray:
        padded = np.resize(observations, (job.episodes, *observations[0].shape))  # each new shape is compiled
        return trainer.predict(padded, deterministic=True)[0][: len(observations)]

    jax.monitoring.register_event_duration_secs_listener(excuse)
    factories = [lambda: gym.make(job.trained_on)] * ENVS
    envs = DummyVecEnv(factories) if job.trained_on == job.scored_on else SubprocVecEnv(factories, "fork")
    trainer = SAC("MlpPolicy", envs, learning_rate=1e-3, seed=job.seed, **SETTINGS[job.settings])
    trainer.learn(job.steps, callback=lambda *_: judge.goes_on(trainer.num_timesteps, act))
    envs.close()


if __name__ == "__main__":
    main()
