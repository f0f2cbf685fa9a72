"""What an actor collects and a rule learns from."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.goals import GOALS_PER_STEP, Relabels, goal_leaf
from a3c.data.observations import unusable_rows
from a3c.data.spaces import Spaces
from a3c.errors import ProtocolError

MAX_COLUMN_LABELS = 8
PER_STEP = ("actions", "log_probs", "rewards", "running_returns", "terminated", "truncated", "valid")


@dataclass
class Episode:
    """An episode that has ended, with the env's own unscaled return and the numbers in its last `info`."""

    score: float
    length: int
    info: dict[str, float] = field(default_factory=dict)
    failed: bool = False  # the env failed in it, so the score and the length mean nothing
    stage: int = 0
    task: int = 0
    by_teacher: bool = False


@dataclass
class Rollout:
    """T steps of B envs, time-major. Observations and rewards are raw."""

    observations: Arrays  # [T + 1, B, ...]; after an episode's end comes the next episode's first
    final_observations: Arrays  # [K, ...]: one per truncation, ordered by env and then by time
    state: Array  # [B, S]: the recurrent state before the first step
    actions: Array  # [T, B, A], as sampled
    log_probs: Array  # [T, B], under the policy that acted
    rewards: Array
    running_returns: Array  # discounted sum of the episode's rewards so far, which sets the reward scale
    terminated: Array  # on a step that is not valid, it marks a failure: see learning/failures.py
    truncated: Array  # never together with `terminated`
    valid: Array  # False where no transition took place: the env failed, or spent the step on its reset
    # [B] int64 each: what is known of each column, such as which "env" of its host it is; -1 where unknown
    columns: Arrays = field(default_factory=dict)
    relabels: list[Relabels] = field(default_factory=list)  # only with --hindsight

    @property
    def ends(self) -> Array:
        return self.terminated | self.truncated | ~self.valid

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.valid))

    @property
    def sequence(self) -> int | None:
        """Its first env's, which tells it from every other rollout. The worker's next has one more."""
        return int(self.columns["sequence"][0]) if "sequence" in self.columns else None

    @property
    def tasks(self) -> Array:
        """`[B]`: the index of each env's task."""
        return np.maximum(_column(self, "task"), 0)

    @property
    def by_teacher(self) -> Array:
        """`[B]`: whether a teacher chose that env's actions. If so, its `log_probs` mean nothing."""
        return np.asarray(_column(self, "teacher") == 1)

    @classmethod
    def join(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """Side by side, as one rollout of more envs. Shorter ones are padded with invalid steps."""
        if len(rollouts) == 1:
            return rollouts[0]
        length = max(len(rollout.valid) for rollout in rollouts)
        parts = [_padded(rollout, length) for rollout in rollouts]
        labels = {label: None for part in parts for label in part.columns}
        return cls(
            observations=_concatenate([part.observations for part in parts], axis=1),
            final_observations=_concatenate([part.final_observations for part in parts], axis=0),
            state=np.concatenate([part.state for part in parts]),
            columns={label: np.concatenate([_column(part, label) for part in parts]) for label in labels},
            relabels=[relabels for part in parts for relabels in part.relabels],
            **{name: np.concatenate([getattr(part, name) for part in parts], axis=1) for name in PER_STEP},
        )

    def then(self, later: "Rollout") -> "Rollout":
        """As one longer rollout, with the one that the same envs went on with. It has no relabels."""
        envs = np.concatenate([self.truncated.T.nonzero()[0], later.truncated.T.nonzero()[0]])
        by_env = np.argsort(envs, kind="stable")
        finals = _concatenate([self.final_observations, later.final_observations], axis=0)
        before = {name: x[:-1] for name, x in self.observations.items()}
        return Rollout(
            observations=_concatenate([before, later.observations], axis=0),
            final_observations={name: x[by_env] for name, x in finals.items()},
            state=self.state,
            columns=self.columns,
            relabels=[],
            **{name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in PER_STEP},
        )

    def split(self, parts: int) -> list["Rollout"]:
        """By env, as evenly as can be. The opposite of `join`, except that no part has relabels."""
        edges = np.linspace(0, len(self.state), parts + 1).astype(int)
        finals_before = np.concatenate([[0], np.cumsum(self.truncated.sum(axis=0))])

        def part(start: int, stop: int) -> Rollout:
            finals = slice(finals_before[start], finals_before[stop])
            return Rollout(
                observations={name: x[:, start:stop] for name, x in self.observations.items()},
                final_observations={name: x[finals] for name, x in self.final_observations.items()},
                state=self.state[start:stop],
                columns={label: x[start:stop] for label, x in self.columns.items()},
                **{name: getattr(self, name)[:, start:stop] for name in PER_STEP},
            )

        return [part(start, stop) for start, stop in itertools.pairwise(edges)]

    def check(self, spaces: Spaces, length: int, state_size: int, *, hindsight: bool = False) -> None:
        """Raise `ProtocolError` unless every array has the shape, type and range that the run expects.

        `length` is the most steps that it may have.
        """
        grid = self.rewards.shape
        if len(grid) != 2 or 0 in grid or grid[0] > length:
            raise ProtocolError(
                f"rewards have shape {grid}, where the run's rollouts have up to {length} steps"
            )
        if len(self.columns) > MAX_COLUMN_LABELS:
            raise ProtocolError(f"its columns have more than {MAX_COLUMN_LABELS} labels")
        for label, column in self.columns.items():
            check_array(f"the label {label[:32]!r}", column, grid[1:], "int64")
        for name in ("terminated", "truncated", "valid"):
            check_array(name, getattr(self, name), grid, "bool")
        for name in ("log_probs", "rewards", "running_returns"):
            check_array(name, getattr(self, name), grid, "float32")
        check_array("state", self.state, (grid[1], state_size), "float32")
        check_array("actions", self.actions, (*grid, spaces.action_size), "float32")
        indices = self.actions[..., : len(spaces.choices)]
        if np.count_nonzero((indices < 0) | (indices >= spaces.choices) | (indices != np.floor(indices))):
            raise ProtocolError("an action is outside its space")
        if np.count_nonzero(self.terminated & self.truncated):
            raise ProtocolError("a step is both terminated and truncated")
        _check_observations(spaces, self.observations, (grid[0] + 1, grid[1]))
        _check_observations(spaces, self.final_observations, (int(np.count_nonzero(self.truncated)),))
        if self.relabels and not hindsight:
            raise ProtocolError("it has relabels, but the run has no --hindsight")
        for relabels in self.relabels:
            _check_relabels(spaces, relabels)


def _padded(rollout: Rollout, length: int) -> Rollout:
    """The last observation is repeated, so that the last real step still bootstraps from it."""
    missing = length - len(rollout.valid)
    if not missing:
        return rollout

    def pad(array: Array, mode: Literal["constant", "edge"]) -> Array:
        return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1), mode)

    steps: dict[str, Any] = {name: pad(getattr(rollout, name), "constant") for name in PER_STEP}
    observations = {name: pad(x, "edge") for name, x in rollout.observations.items()}
    return dataclasses.replace(rollout, observations=observations, **steps)


def _column(rollout: Rollout, label: str) -> Array:
    if label in rollout.columns:
        return rollout.columns[label]
    return np.full(len(rollout.state), -1, np.int64)


def _concatenate(parts: Sequence[Arrays], axis: int) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def _check_observations(spaces: Spaces, observations: Arrays, leading: tuple[int, ...]) -> None:
    expected = spaces.array_types()
    if observations.keys() != expected.keys():
        raise ProtocolError(f"observations have the keys {sorted(observations)}, not {sorted(expected)}")
    for name, (shape, dtype) in expected.items():
        _check_shape(name, observations[name], (*leading, *shape), dtype)
    if 0 in leading:
        return
    for leaf in spaces.observations:
        if unusable_rows(leaf, observations[leaf.name].reshape(-1, leaf.size)):
            raise ProtocolError(f"{leaf.name} is outside its space, or not finite")


def _check_relabels(spaces: Spaces, relabels: Relabels) -> None:
    leaf, grid = goal_leaf(spaces), (relabels.sequence.size, GOALS_PER_STEP)
    for name in ("sequence", "time"):
        check_array(f"the relabels' {name}", getattr(relabels, name), grid[:1], "int64")
        if (getattr(relabels, name) < 0).any():
            raise ProtocolError(f"a relabel's {name} is negative")
    check_array("the relabels' rewards", relabels.rewards, grid, "float32")
    check_array("the relabels' terminated", relabels.terminated, grid, "bool")
    _check_shape("the relabels' goals", relabels.goals, (*grid, *leaf.shape), leaf.dtype)
    if unusable_rows(leaf, relabels.goals.reshape(-1, leaf.size)):
        raise ProtocolError("a relabel's goal is outside its space, or not finite")


def _check_shape(name: str, array: Array, shape: tuple[int, ...], dtype: str) -> None:
    if array.shape != shape or array.dtype != dtype:
        raise ProtocolError(f"{name} is {array.dtype}{list(array.shape)}, not {dtype}{list(shape)}")


def check_array(name: str, array: Array, shape: tuple[int, ...], dtype: str) -> None:
    _check_shape(name, array, shape, dtype)
    # Counting is several times quicker than `all` on a short array.
    if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        raise ProtocolError(f"{name} is not finite")
