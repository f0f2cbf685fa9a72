"""RLlib's PPO on simple_spread, with one shared policy: peer_rllib_agents.py SEED."""

import os
import sys

import ray
from metered_agents import spread
from ray.rllib.algorithms import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

# After its multi-agent examples, with a3c's widths, and a runner for each core.
TRAINING = {"lr": 3e-4, "num_epochs": 6, "minibatch_size": 512, "lambda_": 0.95, "vf_clip_param": 1000.0}

if __name__ == "__main__":
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1")
    register_env("spread", lambda _: ParallelPettingZooEnv(spread()))
    config = PPOConfig().environment("spread").training(**TRAINING).debugging(seed=int(sys.argv[1]))
    config.env_runners(num_env_runners=2, num_envs_per_env_runner=8)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    config.rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
    algorithm = config.build_algo()
    while True:
        algorithm.train()
