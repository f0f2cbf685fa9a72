"""From a policy's actions, one flat row each, to actions that the env's space contains, and back."""

from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import Leaf, Path, Spaces

ROUNDING = 1e-5  # of a range: how far past a bound an action may lie, once it has been written as text


class LeafDecoder:
    """`clip(offset + scale * action, low, high)`, which maps -1..1 onto a bounded Box."""

    def __init__(self, leaf: Leaf, start: int) -> None:
        self.leaf = leaf
        self.columns = slice(start, start + leaf.size)
        self.low, self.high = np.array(leaf.low), np.array(leaf.high)
        if leaf.kind == "discrete":
            self.offset, self.scale = self.low, np.ones(leaf.size)
        else:
            self.scale = np.where(leaf.bounded, self.high / 2 - self.low / 2, 1.0)
            inside = np.clip(0.0, self.low + 1, self.high - 1)
            self.offset = np.where(leaf.bounded, self.low + self.scale, inside)
        self.rounds = leaf.kind != "discrete" and np.dtype(leaf.dtype).kind != "f"
        self._plain_index = leaf.kind == "discrete" and not any(leaf.low)

    def __call__(self, actions: Array) -> Array:
        part = actions[:, self.columns]
        if not self._plain_index:
            part = np.minimum(np.maximum(self.offset + self.scale * part, self.low), self.high)
        part = np.rint(part) if self.rounds else part
        return part.astype(self.leaf.dtype).reshape(-1, *self.leaf.shape)

    def is_illegal(self, own: Array) -> Array:
        """For each number of `[N, size]` actions in the env's own units."""
        is_whole = self.leaf.kind == "discrete" or self.rounds
        margin = 0.0 if is_whole else ROUNDING * self.scale
        is_inside = np.isfinite(own) & (own >= self.low - margin) & (own <= self.high + margin)
        if is_whole:
            is_inside &= own == np.rint(own)
        return np.asarray(~is_inside)

    def encode(self, own: Array) -> Array:
        """The opposite of a call, for legal `[N, size]` actions."""
        return np.asarray((own - self.offset) / np.where(self.scale, self.scale, 1), np.float32)


class ActionDecoder:
    """Gives actions the nesting, shapes and types of the env's action space."""

    def __init__(self, spaces: Spaces) -> None:
        starts = np.cumsum([0, *(leaf.size for leaf in spaces.actions)])
        self.leaves = [LeafDecoder(leaf, int(starts[i])) for i, leaf in enumerate(spaces.actions)]
        self.plain_discrete = spaces.plain_discrete

    def batched(self, actions: Array) -> Any:
        """One action for a vector env."""
        return nest({decode.leaf.path: decode(actions) for decode in self.leaves})

    def each(self, actions: Array) -> list[Any]:
        """One action per env."""
        if self.plain_discrete:
            return list(actions.astype(np.intp, copy=False).ravel().tolist())
        parts = {decode.leaf.path: rows_of(decode.leaf, decode(actions)) for decode in self.leaves}
        if () in parts:
            return parts[()]
        return [nest({path: rows[i] for path, rows in parts.items()}) for i in range(len(actions))]


def rows_of(leaf: Leaf, batch: Array) -> list[Any]:
    """Each as an env has it."""
    if leaf.shape:
        return list(batch)
    # Discrete takes a plain int, which envs also check fastest; a Box of shape () takes a 0-d array.
    return list(batch.tolist()) if leaf.kind == "discrete" else [np.asarray(item) for item in batch]


def nest(by_path: dict[Path, Any]) -> Any:
    """The dicts and tuples of a space, from its leaves."""
    if () in by_path:
        return by_path[()]
    keys = sorted({path[0] for path in by_path})
    parts = [nest({path[1:]: item for path, item in by_path.items() if path[0] == key}) for key in keys]
    return tuple(parts) if isinstance(keys[0], int) else dict(zip(keys, parts, strict=True))
