"""What other libraries call our settings, so that an error can give the right name."""

from collections.abc import Collection

from a3c.errors import UsageError, unknown

OUR_NAMES = {
    "total_timesteps": "steps",
    "timesteps": "steps",
    "num_timesteps": "steps",
    "n_steps": "rollout",
    "num_steps": "rollout",
    "learning_rate": "lr",
    "batch_size": "minibatch",
    "n_epochs": "epochs",
    "update_epochs": "epochs",
    "clip_range": "clip",
    "clip_coef": "clip",
    "clip_range_vf": "value_clip",
    "ent_coef": "entropy",
    "vf_coef": "value_weight",
    "use_rms_prop": "optimizer",
    "rms_prop_eps": "epsilon",
    "log_std_init": "initial_sigma",
    "n_envs": "workers",
    "num_envs": "workers",
    "num_workers": "workers",
    "net_arch": "hidden",
    "policy_kwargs": "hidden",
    "policy": "network",
    "env_id": "env",
    "env_kwargs": "env_args",
    "buffer_size": "replay_size",
    "learning_starts": "warm_up",
    "gradient_steps": "replay_ratio",
    "train_freq": "replay_ratio",
    "tensorboard_log": "run_dir",
    "eval_freq": "eval_every",
    "n_eval_episodes": "eval_episodes",
    "verbose": "quiet",
}


def unknown_setting(name: str, known: Collection[str]) -> UsageError:
    if name in OUR_NAMES:
        return UsageError(f"unknown setting {name!r}; did you mean {OUR_NAMES[name]!r}?")
    return unknown("setting", name, known)
