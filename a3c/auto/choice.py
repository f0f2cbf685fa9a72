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
from a3c.data.spaces import Spaces

# A replay needs far fewer steps than PPO, so it is still ahead when it holds the envs back this much.
TOLERATED_SLOWDOWN = 4
# Where steps are cheap, the user waits for the updates alone. These limit that, per step and in all.
MAX_SECONDS_PER_CHEAP_STEP, MAX_SECONDS_ON_CHEAP_STEPS = 3e-3, 750
MAX_WARM_UP_SHARE = 0.25
SEARCH_SHARE, MAX_SEARCH_STEPS, SEARCH_HOLD = 0.05, 5000, 50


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


def choose(env: EnvFacts, config: Config, saved: Config | None = None) -> Choice:
    """`saved` is that of the weights that the run starts from."""
    spaces = env.spaces
    if spaces.groups:
        return Choice("ppo", {}, "the env has several agents")
    if saved and saved.head == "stochastic":
        return Choice("ppo", {}, "the run starts from such a policy")
    if saved:
        return Choice(saved.algo, _replay_settings(env, config), "the run starts from such a policy")
    if config.recurrent != "none":
        return Choice("ppo", {}, "the replay algorithms have no memory")
    if spaces.choices and spaces.continuous:
        return Choice("ppo", {}, "the actions are partly discrete and partly continuous")
    if not spaces.bounded.all():
        return Choice("ppo", {}, "an action has no bounds")
    if not (reason := _reason_for_a_replay(env, config)):
        reason = f"{_steps_of(env)} come faster than a replay could learn from them"
        return Choice("ppo", {}, f"{reason} within --time-limit" if config.time_limit else reason)
    algo, actions = ("dqn", "discrete") if spaces.choices else ("sac", "continuous")
    return Choice(algo, _replay_settings(env, config), f"the actions are {actions}, and {reason}")


def _reason_for_a_replay(env: EnvFacts, config: Config) -> str | None:
    if config.hindsight:
        return "--hindsight needs a replay"
    if env.has_goals:
        return "the env has goals that a replay can relabel"
    if env.step_seconds is None:
        return "an env that failed before a step was timed is taken to be slow"
    cost = _replay_seconds_per_step(env.spaces)
    if env.step_seconds / max(1, config.workers or 0) >= cost / TOLERATED_SLOWDOWN:
        return f"{_steps_of(env)} leave time to learn from a replay"
    seconds = min(MAX_SECONDS_ON_CHEAP_STEPS, config.time_limit or math.inf)
    if config.steps and config.steps * cost <= seconds and cost <= MAX_SECONDS_PER_CHEAP_STEP:
        return f"a replay gets the most out of {config.steps:,} steps"
    return None


def _replay_seconds_per_step(spaces: Spaces) -> float:
    """Roughly, on one core. It is not timed, so that a busy moment cannot change the choice."""
    inputs = sum(leaf.input_shape[0] for leaf in spaces.observations if leaf.kind != "image")
    # DQN has 8 outputs for each choice, and weighs all of them anew for each part of the action.
    outputs = spaces.continuous + sum(spaces.choices) * (8 + len(spaces.choices) / 10)
    seconds = 1.5e-3 * max(1, (inputs + outputs) / 400)  # up to that width, the hidden layers dominate
    return seconds + 50e-3 if spaces.has_images else seconds


def _replay_settings(env: EnvFacts, config: Config) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    steps = _expected_steps(env, config)
    warm_up = min(ReplaySettings.warm_up, MAX_WARM_UP_SHARE * steps)
    if env.has_goals:
        settings["hindsight"] = True
    elif env.spaces.continuous and env.is_sparse:
        # A policy would only learn to save effort, and then never move. So random play must find the reward.
        warm_up = max(warm_up, min(MAX_SEARCH_STEPS, SEARCH_SHARE * steps))
        settings["warm_up_hold"] = SEARCH_HOLD
    elif env.spaces.choices and all(leaf.kind == "discrete" for leaf in env.spaces.observations):
        # Each state gets a value of its own, so exact targets pay more than quick ones: longer targets
        # would count the actors' random actions, and quantiles round off chances.
        settings |= {"n_step": 1, "value_loss": "squared"}
    if warm_up != ReplaySettings.warm_up:
        settings["warm_up"] = math.ceil(warm_up)
    return settings


def _expected_steps(env: EnvFacts, config: Config) -> float:
    steps = config.steps or math.inf
    if not config.time_limit:
        return steps
    interval = (env.step_seconds or 0) / max(1, config.workers or 0)
    return min(steps, config.time_limit / max(interval, _replay_seconds_per_step(env.spaces)))


def _steps_of(env: EnvFacts) -> str:
    seconds = env.step_seconds or 0
    return f"steps of {seconds * 1000:.2g} ms" if seconds < 0.09 else f"steps of {seconds:.3g} s"
