"""Chooses an algorithm and its settings from what an env is like, and from the run's budget and workers."""

import math
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from a3c.auto.facts import EnvFacts
from a3c.config.command_line import flags_for
from a3c.config.replay import ReplaySettings
from a3c.config.settings import Config

# What a replay's updates cost per env step, on one core. They are not measured, so that a busy moment cannot
# change the choice.
REPLAY_SECONDS, REPLAY_SECONDS_WITH_IMAGES = 1.5e-3, 50e-3
# A replay needs a tenth of PPO's steps or fewer, so it is still ahead when it holds the envs back this much.
TOLERATED_SLOWDOWN = 4
MAX_SECONDS_ON_CHEAP_STEPS = 750
SEARCH_SHARE, MAX_SEARCH_STEPS, SEARCH_HOLD = 0.05, 5000, 50
BY_HEAD = {"stochastic": "ppo", "squashed": "sac", "deterministic": "td3", "q": "dqn"}


@dataclass(frozen=True)
class Choice:
    """An algorithm, the defaults that are changed for it, and why it was taken."""

    algo: str
    settings: Mapping[str, Any]
    reason: str

    def describe(self, overridden: Collection[str] = ()) -> str:
        """With the flags that repeat it."""
        settings = {name: value for name, value in self.settings.items() if name not in overridden}
        return f"{shlex.join(flags_for({'algo': self.algo} | settings))}, as {self.reason}"


def choose(env: EnvFacts, config: Config, saved_head: str | None = None) -> Choice:
    """`saved_head` is that of the weights that the run starts from, which only one algorithm can take."""
    if saved_head:
        algo, reason = BY_HEAD[saved_head], "the run starts from such a policy"
    else:
        algo, reason = _algorithm(env, config)
    return Choice(algo, SETTINGS[algo](env, config), reason)


def _algorithm(env: EnvFacts, config: Config) -> tuple[str, str]:
    spaces = env.spaces
    if config.recurrent != "none":
        return "ppo", "the replay algorithms have no memory"
    if spaces.choices and spaces.continuous:
        return "ppo", "the actions are partly discrete and partly continuous"
    if not spaces.bounded.all():
        return "ppo", "an action has no bounds"
    replay, actions = ("dqn", "discrete") if spaces.choices else ("sac", "continuous")
    if config.hindsight or env.has_goals:
        return replay, f"the actions are {actions}, and the env has goals that a replay can relabel"
    cost = REPLAY_SECONDS_WITH_IMAGES if spaces.has_images else REPLAY_SECONDS
    step = f"{env.step_seconds * 1000:.2g} ms" if env.step_seconds < 0.01 else f"{env.step_seconds:.2g} s"
    if env.step_seconds / max(1, config.workers or 0) >= cost / TOLERATED_SLOWDOWN:
        return replay, f"the actions are {actions}, and steps of {step} leave time to learn from a replay"
    seconds = min(MAX_SECONDS_ON_CHEAP_STEPS, config.time_limit or math.inf)
    if config.steps and config.steps * cost <= seconds and not spaces.has_images:
        return replay, f"the actions are {actions}, and a replay gets the most out of {config.steps:,} steps"
    return "ppo", f"steps of {step} come faster than a replay could learn from them"


def _for_ppo(env: EnvFacts, config: Config) -> dict[str, Any]:
    return {}


def _for_continuous_replay(env: EnvFacts, config: Config) -> dict[str, Any]:
    if env.has_goals:
        return {"hindsight": True}
    if env.is_sparse:
        # A policy would only learn to save effort, and then never move. So random play must find the reward.
        steps = min(MAX_SEARCH_STEPS, int(SEARCH_SHARE * config.steps)) if config.steps else MAX_SEARCH_STEPS
        return {"warm_up": max(steps, ReplaySettings.warm_up), "warm_up_hold": SEARCH_HOLD}
    return {}


def _for_dqn(env: EnvFacts, config: Config) -> dict[str, Any]:
    if env.has_goals:
        return {"hindsight": True}
    if all(leaf.kind == "discrete" for leaf in env.spaces.observations):
        # Each state gets a value of its own, so exact targets pay more than quick ones: longer targets
        # would count the actors' random actions, and quantiles round off chances.
        return {"n_step": 1, "value_loss": "squared"}
    return {}


SETTINGS = {"ppo": _for_ppo, "sac": _for_continuous_replay, "td3": _for_continuous_replay, "dqn": _for_dqn}
