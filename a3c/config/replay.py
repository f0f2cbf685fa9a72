"""The settings that the replay algorithms share."""

from dataclasses import dataclass

from a3c.config.fields import setting


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    """Learning from a replay."""

    replay_size: int | None = setting(None, "steps to keep (1M, or as fit in 4 GB)", low=1, fixed=True)
    replay_ratio: float | None = setting(
        None, "updates per env step; unset, it floats", positive=True, high=256
    )
    min_replay_ratio: float = setting(0.5, "under this, actors wait", positive=True, high=256)
    max_replay_ratio: float = setting(8.0, "over this, the learner waits", positive=True, high=256)
    warm_up: int = setting(500, "random steps before the first update", low=1)
    minibatch: int = setting(128, "steps per update", low=1, high=2**16)
    n_step: int | None = setting(
        None, "rewards in a target; unset, 1 to 4 by algorithm and env", low=1, high=100
    )
    tau: float = setting(0.04, "how far the targets move each time", positive=True, high=1)
    weight_decay: float = setting(0.01, "as in AdamW", low=0, high=1)
    hindsight: bool = setting(False, "for goal envs: learn also from the goals that were reached", fixed=True)

    def __post_init__(self) -> None:
        if self.min_replay_ratio > self.max_replay_ratio:
            raise ValueError(
                f"--min-replay-ratio ({self.min_replay_ratio:g}) cannot be above "
                f"--max-replay-ratio ({self.max_replay_ratio:g})"
            )


@dataclass(frozen=True, kw_only=True)
class CriticSettings(ReplaySettings):
    """Replay algorithms with critics beside the policy."""

    critic_hidden: tuple[int, ...] = setting((128, 128), "widths of a critic", low=2, high=8192, fixed=True)
    warm_up_hold: int = setting(1, "the most steps for which a random action is repeated", low=1, high=10**6)
    actor_every: int = setting(2, "updates per move of the policy and targets", low=1)


# Short rollouts bring steps to the learner soon. The norms let the networks bear a high rate, which learns
# sooner but makes the policy swing; annealing it settles the final policy.
REPLAY_DEFAULTS = {
    "lr": 4e-3,
    "epsilon": 1e-8,
    "max_grad_norm": 1e6,
    "rollout": 8,
    "credits": 2,
}


ON_POLICY_ONLY = ("batch", "sigma", "initial_sigma")
