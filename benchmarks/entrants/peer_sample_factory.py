"""Sample Factory's APPO on a metered environment: peer_sample_factory.py ENV_ID SEED FOLDER [FLAG ...]."""

import sys
from typing import Any

import gymnasium as gym
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import run_rl

# After its own CartPole example, but with a higher rate, a smaller network, and workers for two cores.
SETTINGS = {
    "device": "cpu",
    "use_rnn": False,
    "recurrence": 1,
    "batch_size": 512,
    "reward_scale": 0.1,
    "learning_rate": 1e-3,
    "num_workers": 2,
    "num_envs_per_worker": 32,
    "decorrelate_envs_on_one_worker": False,
    "set_workers_cpu_affinity": False,
}


def build_env(env_id: str, *_: Any, **__: Any) -> gym.Env:
    return gym.make(f"metered:{env_id}")


if __name__ == "__main__":
    env_id, seed, folder, *own = sys.argv[1:]
    settings = SETTINGS | {"env": env_id, "seed": seed, "train_dir": folder}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    flags += ["--encoder_mlp_layers", "64", "64", *own]
    register_env(env_id, build_env)
    parser, _ = parse_sf_args(flags)
    run_rl(parse_full_cfg(parser, flags))
