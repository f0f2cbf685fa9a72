"""RLlib on a metered environment: peer_rllib.py {ppo,appo,impala} ENV_ID SEED."""

import os
import sys

import gymnasium as gym
import ray
from ray.rllib.algorithms import APPOConfig, IMPALAConfig, PPOConfig
from ray.tune.registry import register_env

# After RLlib's tuned CartPole examples: (config, env runner processes, training, model).
TUNED = {
    "ppo": (
        PPOConfig,
        0,
        {"lr": 3e-4, "num_epochs": 6, "vf_loss_coeff": 0.01},
        {"fcnet_hiddens": [32], "fcnet_activation": "linear"},
    ),
    "appo": (
        APPOConfig,
        1,
        {"circular_buffer_iterations_per_batch": 2, "vf_loss_coeff": 0.05, "entropy_coeff": 0.0},
        {"fcnet_hiddens": [64, 64]},
    ),
    "impala": (
        IMPALAConfig,
        1,
        {"grad_clip": 40.0, "lr": 5e-4, "vf_loss_coeff": 0.05, "entropy_coeff": 0.0},
        {"fcnet_hiddens": [64, 64]},
    ),
}
ENVS_PER_RUNNER = 16

if __name__ == "__main__":
    algo, env_id, seed = sys.argv[1:]
    config_class, runners, training, model = TUNED[algo]
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(num_cpus=runners + 2, include_dashboard=False, _node_ip_address="127.0.0.1")
    register_env("metered", lambda _: gym.make(f"metered:{env_id}"))
    config = config_class().environment("metered").training(**training).debugging(seed=int(seed))
    config.env_runners(num_env_runners=runners, num_envs_per_env_runner=ENVS_PER_RUNNER)
    config.rl_module(model_config=model | {"vf_share_layers": True})
    algorithm = config.build_algo()
    while True:
        algorithm.train()
