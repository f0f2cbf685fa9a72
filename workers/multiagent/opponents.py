"""The fixed opponents that `--opponent` names."""

from pathlib import Path

from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.multiagent.choosing import random_lineup
from a3c.multiagent.joint import without_state
from a3c.multiagent.lineup import Lineup, Player
from a3c.storage.archive import find_checkpoint
from a3c.workers.acting.teacher import Teacher


def opponent_for(config: Config, spaces: Spaces) -> Lineup | None:
    if not (name := config.fixed_opponent):
        return None
    if name.lower() == "random":
        return random_lineup(spaces)
    if ":" in name and not Path(name).expanduser().exists():
        players = [  # one for each agent, since a class keeps a state
            Player(Teacher(name, group.spaces, role="opponent"), group, slice(row, row + 1))
            for group in spaces.groups
            for row in range(len(group.agents))
        ]
        return Lineup(spaces, players)
    return _saved_opponent(name, config, spaces)


def _saved_opponent(name: str, config: Config, spaces: Spaces) -> Lineup:
    try:
        saved = find_checkpoint(name)[1]
    except UsageError as error:
        raise UsageError(
            f"the opponent: {error}; --opponent takes random, self, module:callable or a checkpoint"
        ) from error
    if saved.config.model not in (None, config.model):
        raise UsageError(f"--opponent {name} has another --model than the run, which would be code to run")
    policy = saved.whole_policy()
    if not isinstance(policy, Lineup):
        raise UsageError(f"--opponent {name} was trained on an env with one agent")
    if difference := without_state(spaces).difference(without_state(saved.spaces), any_version=True):
        raise UsageError(f"--opponent {name} was trained otherwise than this run: {difference}")
    return policy
