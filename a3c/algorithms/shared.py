"""Settings that several algorithms have."""

from dataclasses import dataclass

from a3c.config.common import CommonSettings
from a3c.config.fields import setting

# A3C and IMPALA take one step on raw advantages. In continuous control those are a tiny part of the return,
# and with PPO's defaults they drown in noise.
SINGLE_STEP_DEFAULTS = {
    "optimizer": "rmsprop",
    "reward_scale": 4.0,  # lifts them above the critic's own jitter, which the rate sets
    "gae_lambda": 0.8,  # leaves out most of the noise of later actions
    "entropy": 0.001,  # or else the bonus outweighs them
    "epsilon": 1e-7,  # or else it damps the policy's small gradients
    "initial_sigma": 1.0,  # so that an action's effect stands out, and far states are reached
}


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings:
    """The loss of the on-policy algorithms."""

    gae_lambda: float = setting(0.95, "1 gives n-step returns", low=0, high=1, basic=True)
    entropy: float = setting(0.003, "weight of the entropy bonus", low=0, basic=True)
    value_weight: float = setting(0.5, "weight of the squared value error", low=0)
    rho_bar: float = setting(1.0, "V-trace: cap on the ratio in errors", positive=True)
    c_bar: float = setting(1.0, "V-trace: cap on the ratio in traces", positive=True)


def refuse_recurrent(config: CommonSettings) -> None:
    if config.recurrent != "none":
        raise ValueError(f"--algo {config.algo} does not support --recurrent; use --algo ppo")
