"""Settings that several algorithms have."""

from dataclasses import dataclass

from a3c.config.common import CommonSettings
from a3c.config.fields import setting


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
