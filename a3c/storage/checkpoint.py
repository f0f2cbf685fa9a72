"""A checkpoint: one safetensors file that stands alone, holds no code, and is whole or absent."""

import dataclasses
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.numpy

from a3c.arrays import Array, Arrays
from a3c.config.fields import settings_of
from a3c.config.lookup import find_algorithm_if_installed
from a3c.config.settings import BEFORE_THEY_EXISTED, Config, OnPolicySettings
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.multiagent.choosing import RunPolicy, run_policy
from a3c.multiagent.grouping import find_agents
from a3c.multiagent.policy import JointPolicy
from a3c.networks.layout import Layout
from a3c.policies.network_policy import NetworkPolicy
from a3c.storage.files import write_atomically
from a3c.storage.saved_batch import batch_from_tensors, batch_to_tensors, under

# Format 5 lacks several agents. Format 4 also lacks teachers, stages and tasks. Format 3 also lacks
# `input_rules`, and a mask's key and order. Format 2 also lacks the batch, and some settings and counters.
# Format 1 also has every algorithm's settings, and no `head`.
FORMAT = 6


class DamagedCheckpoint(UsageError):
    """The file cannot be read as a checkpoint. An older one may still be."""


@dataclass
class Counters:
    """How far a run has come, and its recent scores."""

    steps: int = 0
    version: int = 0
    seconds: float = 0.0
    episodes: int = 0
    recent_returns: list[float] = field(default_factory=list)
    recent_lengths: list[int] = field(default_factory=list)
    eval_return: float | None = None  # on the best checkpoint: the score of these very weights
    eval_failed: float = 0.0  # and the share of that evaluation's episodes that failed
    recent_failures: list[bool] = field(default_factory=list)
    first_return: float | None = None  # the mean of the run's first episodes
    recent_rollouts: list[int] = field(default_factory=list)  # their sequences, so that none counts twice
    stage: int = 0  # the index of the one that the run has reached
    tasks: list["Counters"] = field(default_factory=list)  # each task's own steps and scores
    teacher: "Counters | None" = None  # its scores


@dataclass
class Checkpoint:
    """All that it takes to act with a policy, or to go on training it."""

    config: Config
    spaces: Spaces
    counters: Counters
    parameters: Arrays
    statistics: Array
    optimizer: Array
    rule: Arrays
    batch: Rollout | None = None  # steps that are counted, and not yet learned from

    def check_fits(self, spaces: Spaces, simulator: str, *, any_version: bool) -> None:
        """`any_version` is for weights alone, which may be carried over to another version of a simulator."""
        if difference := spaces.difference(self.spaces, any_version=any_version):
            raise UsageError(f"the checkpoint does not fit {simulator}: {difference}")

    def was_scored_as(self, config: Config, *, in_evaluation: bool = False) -> bool:
        """Whether these settings give the very env that it was in."""
        stage = self.counters.stage
        if stage >= max(1, len(config.stages)):
            return False
        ours, theirs = (each.scored_on(stage, in_evaluation=in_evaluation) for each in (self.config, config))
        return ours == theirs

    def load_into(self, policy: RunPolicy) -> None:
        saved = Layout({name: array.shape for name, array in self.parameters.items()})
        if odd := sorted(set(saved.shapes.items()) ^ set(policy.layout.shapes.items())):
            name = odd[0][0]
            raise UsageError(
                f"the checkpoint holds another network: its {name} is {saved.shapes.get(name, 'absent')}, "
                f"this one's is {policy.layout.shapes.get(name, 'absent')}"
            )
        if self.statistics.shape != policy.normalizer.statistics.shape:
            raise UsageError("the checkpoint was trained with another normalize_observations setting")
        policy.network.load(saved.flatten(self.parameters))
        policy.normalizer.load(self.statistics)

    def policy(self, agent: str | None = None) -> NetworkPolicy:
        """`agent` is an agent's id or a policy's name. It may be left out if the run has only one policy."""
        whole, groups = self.whole_policy(), self.spaces.groups
        if agent is None and len(groups) > 1:
            names = ", ".join(group.name for group in groups)
            raise UsageError(f"this run has the policies {names}; name one with --agent, or agent= in Python")
        index = 0 if agent is None else groups.index(find_agents(self.spaces, agent)[0])
        return whole.members[index] if isinstance(whole, JointPolicy) else whole

    def whole_policy(self) -> RunPolicy:
        policy = run_policy(self.config, self.spaces)
        self.load_into(policy)
        return policy

    def save(self, path: Path) -> None:
        tensors = {"statistics": self.statistics, "optimizer": self.optimizer}
        tensors |= {f"parameters/{name}": array for name, array in self.parameters.items()}
        tensors |= {f"rule/{name}": array for name, array in self.rule.items()}
        if self.batch:
            tensors |= {f"batch/{name}": array for name, array in batch_to_tensors(self.batch).items()}
        tensors = {name: array.copy(order="C") for name, array in tensors.items()}
        metadata = {
            "format": str(FORMAT),
            "config": json.dumps(_own_and_common(self.config)),
            "spaces": json.dumps(dataclasses.asdict(self.spaces)),
            "counters": json.dumps(dataclasses.asdict(self.counters)),
        }
        metadata["crc32"] = _checksum(tensors, metadata)
        write_atomically(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            with safetensors.safe_open(path, "np") as file:
                metadata, names = dict(file.metadata() or {}), file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
        except (safetensors.SafetensorError, OSError, TypeError) as error:
            raise DamagedCheckpoint(f"{path} is damaged, or not a checkpoint: {error}") from error
        if (found := metadata.get("format", "")).isdecimal() and int(found) > FORMAT:
            raise UsageError(f"{path} has checkpoint format {found}, but this a3c reads {FORMAT}: upgrade it")
        if metadata.pop("crc32", None) != _checksum(tensors, metadata):
            raise DamagedCheckpoint(f"{path} is damaged, or not a checkpoint: its checksum does not match")
        batch = under("batch/", tensors)
        return cls(
            Config.from_dict(BEFORE_THEY_EXISTED | json.loads(metadata["config"])),
            msgspec.convert(json.loads(metadata["spaces"]), Spaces),
            msgspec.convert(json.loads(metadata["counters"]), Counters),
            under("parameters/", tensors),
            tensors["statistics"],
            tensors["optimizer"],
            under("rule/", tensors),
            batch_from_tensors(batch) if batch else None,
        )


def _own_and_common(config: Config) -> dict[str, Any]:
    """Leaves out the settings of other algorithms, so that a later change to those cannot spoil this file."""
    own = settings_of(find_algorithm_if_installed(config.algo).settings)
    others = settings_of(OnPolicySettings).keys() - own.keys()
    return {name: value for name, value in config.to_dict().items() if name not in others}


def _checksum(tensors: Arrays, metadata: dict[str, str]) -> str:
    shapes = {name: (array.dtype.str, array.shape) for name, array in tensors.items()}
    crc = zlib.crc32(json.dumps([metadata, shapes], sort_keys=True).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return f"{crc:08x}"
