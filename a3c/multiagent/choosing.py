"""Chooses between the policies for one agent and those for several, and refuses what does not go together."""

from a3c.config import presets
from a3c.config.lookup import find_algorithm_if_installed
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.multiagent.grouping import sides_of
from a3c.multiagent.lineup import Lineup, Player
from a3c.multiagent.policy import JointPolicy
from a3c.multiagent.self_play import SelfPlayPolicy
from a3c.policies.acting import ActingPolicy, RandomPolicy
from a3c.policies.network_policy import NetworkPolicy

RunPolicy = NetworkPolicy | JointPolicy  # what a learner changes, and a checkpoint holds
ActorPolicy = RunPolicy | SelfPlayPolicy


def run_policy(config: Config, spaces: Spaces, device: str = "cpu") -> RunPolicy:
    kind = JointPolicy if spaces.groups else NetworkPolicy
    return kind(config, spaces, device)


def actor_policy(config: Config, spaces: Spaces) -> ActorPolicy:
    return SelfPlayPolicy(config, spaces) if config.self_play else run_policy(config, spaces)


def random_lineup(spaces: Spaces) -> Lineup:
    return Lineup(spaces, [Player(RandomPolicy(group.spaces), group) for group in spaces.groups])


def random_policy(spaces: Spaces) -> ActingPolicy:
    return random_lineup(spaces) if spaces.groups else RandomPolicy(spaces)


def preset_for(config: Config, spaces: Spaces) -> str:
    """That suits the env, now that its spaces are known."""
    if not spaces.groups:
        return "none" if config.preset == presets.AGENTS else config.preset
    is_discrete = not any(group.spaces.continuous for group in spaces.groups)
    return presets.for_agents(self_play=config.self_play, is_discrete=is_discrete)


def check_preset(config: Config, spaces: Spaces) -> None:
    if config.preset == presets.SELF_PLAY != preset_for(config, spaces):
        raise UsageError("the preset self-play is for games with discrete actions; give --preset agents")


def check_supported(config: Config, spaces: Spaces) -> None:
    algorithm = find_algorithm_if_installed(config.algo)
    for_several = {"--group": config.groups, "--self-play": config.self_play, "--opponent": config.opponent}
    for_one = {
        f"--algo {config.algo}": algorithm.actors_learn or algorithm.head != "stochastic",
        "--teacher": config.teacher,
        "--demos": config.demos,
        "[[tasks]]": config.tasks,
    }
    for what, is_given in (for_one if spaces.groups else for_several).items():
        if is_given and spaces.groups:
            advice = "; use --algo ppo or impala" if what.startswith("--algo") else ""
            raise UsageError(f"{what} does not support an env with several agents{advice}")
        if is_given:
            raise UsageError(f"{what} needs a PettingZoo env, and {config.simulator} has one agent")
    if config.fixed_opponent and len(sides_of(spaces)) < 2:
        raise UsageError(f"an opponent needs a side to play, and {config.simulator} has one agent")
