"""The settings that a remote host gets from the learner: those that acting depends on, and no others."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from a3c.config.common import EnvSettings, NetworkSettings, TimeoutSettings
from a3c.config.fields import settings_of
from a3c.config.settings import Config
from a3c.errors import UsageError

GROUPS = (EnvSettings, NetworkSettings, TimeoutSettings)
OTHERS = ("head", "seed", "rollout", "envs_per_worker", "credits", "sync", "gamma", "clip_rewards")
# These are sent only by a run that uses them, so that a host which lacks them can join the other runs.
IF_USED = ("teacher", "stages", "tasks", "popart", "groups", "state_critic", "self_play")
UNKNOWN_ALGO = "learner:unknown"  # a host is not told the algorithm, and must never import this name


def acting_names() -> list[str]:
    return [*(name for group in GROUPS for name in settings_of(group)), *OTHERS, *IF_USED]


def acting_settings(config: Config) -> dict[str, Any]:
    names = acting_names()
    settings = {name: value for name, value in config.to_dict().items() if name in names}
    for name in IF_USED:
        if getattr(config, name) == settings_of(Config)[name].default:
            settings.pop(name, None)
    if config.hindsight:
        settings["hindsight"] = True
    return settings


def config_for_acting(settings: Mapping[str, Any]) -> Config:
    """The opposite of `acting_settings`. The settings that it leaves out keep their defaults."""
    common = dict(settings)
    extra = {"hindsight": True} if common.pop("hindsight", False) else {}
    if unknown := common.keys() - acting_names():
        raise UsageError(
            f"the learner sent a setting that this a3c lacks, {min(unknown)!r}: upgrade this host"
        )
    # Under a built-in name, `Config` would put that algorithm's head in place of the one that was sent.
    return Config(algo=UNKNOWN_ALGO, extra_settings=extra, **common)


def digest(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
