"""Reads a Minari dataset, from its folder or by its id among those on this machine."""

from pathlib import Path
from typing import Any

import numpy as np

from a3c.data.gym_spaces import read_spaces
from a3c.data.masks import MaskReader
from a3c.data.spaces import MASK, Leaf, Spaces
from a3c.demonstrations.recorded import MAX_STEPS, RecordedEpisode
from a3c.errors import UsageError, import_extra


def read_dataset(path: Path, spaces: Spaces, rules: int) -> list[RecordedEpisode]:
    dataset = _open(path)
    if dataset.total_steps > MAX_STEPS:
        raise UsageError(f"it has {dataset.total_steps:,} steps, and the limit is {MAX_STEPS:,}")
    found = read_spaces(dataset.observation_space, dataset.action_space, rules=rules)
    for part in ("observations", "actions"):
        theirs, ours = (list(map(_shape, getattr(each, part))) for each in (found, spaces))
        if theirs != ours:
            raise UsageError(
                f"it is of another env: its {part} are {'; '.join(theirs)}, not {'; '.join(ours)}"
            )
    env = dataset.env_spec.id if dataset.env_spec else ""
    return [_episode(episode, spaces, env) for episode in dataset.iterate_episodes()]


def _open(path: Path) -> Any:
    minari = import_extra("minari", "minari")
    folders = [path / "data", path, minari.storage.get_dataset_path() / path / "data"]
    if not (folder := next((each for each in folders if (each / "metadata.json").is_file()), None)):
        raise UsageError("it is neither a file, nor a Minari dataset on this machine")
    try:
        return minari.MinariDataset(folder)
    except (OSError, ValueError, LookupError, ImportError, AssertionError) as error:
        raise UsageError(f"Minari cannot open it: {error!r}") from error


def _shape(leaf: Leaf) -> str:
    """Less the dtype, which a recording may have changed."""
    return str(leaf).replace(f" {leaf.dtype}[", " [")


def _episode(episode: Any, spaces: Spaces, env: str) -> RecordedEpisode:
    length = len(episode.rewards)
    observations = {leaf.name: np.asarray(leaf.pick(episode.observations)) for leaf in spaces.observations}
    if spaces.mask != "none":
        holder = episode.observations if spaces.mask == "observation" else episode.infos or {}
        if spaces.mask_key not in holder:
            raise UsageError(f"the env has an {spaces.mask_key}, and the dataset does not; record its infos")
        observations[MASK] = np.array(list(map(MaskReader(spaces).read, holder[spaces.mask_key])))
    actions = [np.reshape(leaf.pick(episode.actions), (length, leaf.size)) for leaf in spaces.actions]
    terminated = bool(length and episode.terminations[-1])
    return RecordedEpisode(
        str(episode.id), observations, np.hstack(actions, dtype=np.float64), episode.rewards, terminated, env
    )
