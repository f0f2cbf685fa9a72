"""What an actor collects and a rule learns from."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Spaces
from a3c.errors import ProtocolError

MAX_MAGNITUDE = float(np.finfo(np.float32).max)


@dataclass
class Episode:
    """A finished episode, with the env's own unscaled return and the numbers in its last `info`."""

    score: float
    length: int
    info: dict[str, float] = field(default_factory=dict)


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
    terminated: Array
    truncated: Array  # never together with `terminated`
    valid: Array  # False where no transition took place: the env failed, or spent the step on its reset

    @property
    def ends(self) -> Array:
        return self.terminated | self.truncated | ~self.valid

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.valid))

    @classmethod
    def join(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """Side by side, as one rollout of more envs."""
        if len(rollouts) == 1:
            return rollouts[0]
        joined: dict[str, Array | Arrays] = {}
        for name, first in vars(rollouts[0]).items():
            parts = [getattr(rollout, name) for rollout in rollouts]
            axis = 0 if name in ("final_observations", "state") else 1
            if isinstance(first, dict):
                joined[name] = {key: np.concatenate([part[key] for part in parts], axis) for key in first}
            else:
                joined[name] = np.concatenate(parts, axis)
        return cls(**joined)  # type: ignore[arg-type]

    def split(self, parts: int) -> list["Rollout"]:
        """By env, as evenly as can be. The opposite of `join`."""
        edges = np.linspace(0, len(self.state), parts + 1).astype(int)
        finals_before = np.concatenate([[0], np.cumsum(self.truncated.sum(axis=0))])

        def part(start: int, stop: int) -> Rollout:
            finals = slice(finals_before[start], finals_before[stop])
            grids = {name: x[:, start:stop] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
            return Rollout(
                observations={name: x[:, start:stop] for name, x in self.observations.items()},
                final_observations={name: x[finals] for name, x in self.final_observations.items()},
                **grids | {"state": self.state[start:stop]},
            )

        return [part(start, stop) for start, stop in itertools.pairwise(edges)]

    def check(self, spaces: Spaces, length: int, state_size: int) -> None:
        """Raise `ProtocolError` unless every array has the shape, type and range that the run expects."""
        grid = (length, self.rewards.shape[1] if self.rewards.ndim == 2 else 0)
        if not grid[1]:
            raise ProtocolError(f"rewards have shape {self.rewards.shape}")
        for name in ("terminated", "truncated", "valid"):
            check_array(name, getattr(self, name), grid, "bool")
        for name in ("log_probs", "rewards", "running_returns"):
            check_array(name, getattr(self, name), grid, "float32")
        check_array("state", self.state, (grid[1], state_size), "float32")
        check_array("actions", self.actions, (*grid, spaces.action_size), "float32")
        indices = self.actions[..., : len(spaces.choices)]
        if ((indices < 0) | (indices >= spaces.choices) | (indices != np.floor(indices))).any():
            raise ProtocolError("an action is outside its space")
        if (self.terminated & self.truncated).any():
            raise ProtocolError("a step is both terminated and truncated")
        _check_observations(spaces, self.observations, (length + 1, grid[1]))
        _check_observations(spaces, self.final_observations, (int(np.count_nonzero(self.truncated)),))


def _check_observations(spaces: Spaces, observations: Arrays, leading: tuple[int, ...]) -> None:
    columns = spaces.columns()
    if observations.keys() != columns.keys():
        raise ProtocolError(f"observations have the keys {sorted(observations)}, not {sorted(columns)}")
    for name, (shape, dtype) in columns.items():
        check_array(name, observations[name], (*leading, *shape), dtype)
    for leaf in spaces.observations:
        if leaf.kind == "discrete":
            flat = observations[leaf.name].reshape(-1, leaf.size)
            if ((flat < leaf.low) | (flat > leaf.high)).any():
                raise ProtocolError(f"{leaf.name} is outside its space")


def check_array(name: str, array: Array, shape: tuple[int, ...], dtype: str) -> None:
    if array.shape != shape or array.dtype != dtype:
        raise ProtocolError(f"{name} is {array.dtype}{list(array.shape)}, not {dtype}{list(shape)}")
    if array.dtype.kind == "f" and array.size and not float(np.abs(array).max()) <= MAX_MAGNITUDE:
        raise ProtocolError(f"{name} is not finite")
