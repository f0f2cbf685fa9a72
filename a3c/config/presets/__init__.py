"""Settings that are tuned for a family of envs. A preset is a TOML file in this folder.

In it, `envs` is a pattern for the ids that choose it, and a table named after an algorithm holds what
applies to that algorithm alone. There, `least_updates` lowers `batch` in a run too short for that many, and
`most_envs` lowers `envs_per_worker` where the workers would have more in all. Each further env adds steps
that wait for the learner, and PPO stops learning at the lag that many cores would cause.
"""

import re
import tomllib
from pathlib import Path
from typing import Any

from a3c.config import parsers
from a3c.errors import unknown

AGENTS, SELF_PLAY = "agents", "self-play"
LEAST_BATCH = 256


def names() -> list[str]:
    return sorted(file.stem for file in Path(__file__).parent.glob("*.toml"))


def choose(typed: str, env: str, *, only_if_needed: bool = False) -> str:
    """The preset's name. `auto` goes by the env's id.

    One is needed if it also says how the env is prepared, as for Atari, and does more than tune learning.
    """
    preset = parsers.name(typed)
    if preset == "auto" and not env:
        return "none"
    if preset == "auto":
        found = next((name for name in names() if re.fullmatch(_read(name).get("envs", ""), env)), "none")
        return found if _read(found).get("atari") or not only_if_needed else "none"
    if preset not in names():
        raise unknown("preset", typed, names())
    return preset


def for_agents(*, self_play: bool, is_discrete: bool) -> str:
    return SELF_PLAY if self_play and is_discrete else AGENTS


def settings(preset: str, algo: str) -> dict[str, Any]:
    tables = _read(preset)
    general = {
        name: value for name, value in tables.items() if name != "envs" and not isinstance(value, dict)
    }
    return general | dict(tables.get(algo, {}))


def fitted(settings: dict[str, Any], steps: int | None, workers: int) -> dict[str, Any]:
    """Settings that have a preset's among them, for a run of that length and that many local workers."""
    settings = dict(settings)
    if (updates := settings.pop("least_updates", None)) and steps:
        settings["batch"] = min(settings["batch"], max(LEAST_BATCH, steps // updates))
    if (envs := settings.pop("most_envs", None)) and workers:
        settings["envs_per_worker"] = min(settings["envs_per_worker"], max(1, envs // workers))
    return settings


def _read(preset: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{preset}.toml").read_text("utf-8"))
