"""An env's spaces as flat lists of leaves: plain data that checkpoints and the wire can carry."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from a3c.arrays import Array
from a3c.errors import UsageError

MASK = "action_mask"
TASK = "(task)"  # in learning, each sample's task travels among its observation's arrays, under this name
MASK_KEYS = (MASK, "action_masks")  # under which an env may give it
MIN_IMAGE_SIDE = 8
WIDEST_RANGE = 1e6  # wider bounds, such as the largest float, often only stand in for infinity
DTYPES = frozenset(np.dtype(code).name for code in "?bBhHiIqQefd")
MAX_INPUTS = 2**24
MAX_ACTION_OUTPUTS = 2**16
Path = tuple[str | int, ...]  # Dict keys and Tuple indices, from the root of a space


@dataclass(frozen=True)
class Leaf:
    """One array of an observation or action. Bounds are inclusive and row-major."""

    path: Path
    kind: Literal["vector", "image", "discrete"]
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    wide: bool = False  # its bounds are meant, although they are WIDEST_RANGE or more apart

    def __post_init__(self) -> None:
        if min(self.shape, default=1) < 1 or self.size > MAX_INPUTS or self.dtype not in DTYPES:
            raise UsageError(f"{self.name}: a {self.dtype} array of shape {self.shape} is not supported")
        if self.kind == "image" and (image_shape(self.shape) is None or len(self.high) != 1):
            raise UsageError(f"{self.name}: shape {self.shape} is not an image")
        if self.kind == "discrete" and not (
            len(self.low) == len(self.high) == self.size
            and all(0 <= high - low < MAX_INPUTS for low, high in zip(self.low, self.high, strict=True))
        ):
            raise UsageError(f"{self.name}: a discrete space takes 1 to {MAX_INPUTS} values")

    @cached_property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def choices(self) -> list[int]:
        """How many values each element of a discrete leaf takes."""
        return [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """What a network sees: channels, height and width for an image, else one width."""
        if self.kind == "image":
            return image_shape(self.shape) or ()
        return (sum(self.choices) if self.kind == "discrete" else self.size,)

    @property
    def bounded(self) -> Array:
        """Which elements of a continuous action have a range that -1..1 is mapped onto."""
        widest = np.inf if self.wide else WIDEST_RANGE
        return np.asarray(np.array(self.high) / 2 - np.array(self.low) / 2 < widest / 2)

    def pick(self, nested: Any) -> Any:
        for key in self.path:
            nested = nested[key]
        return nested

    def __str__(self) -> str:
        bounds = f" from {min(self.low):g} to {max(self.high):g}" if self.low and self.high else ""
        return f"{'.'.join(map(str, self.path))} {self.kind} {self.dtype}{list(self.shape)}{bounds}".strip()


@dataclass(frozen=True)
class Group:
    """Agents that share a policy, which has the group's name. `spaces` are one agent's."""

    name: str
    agents: tuple[str, ...]
    spaces: "Spaces"

    def __str__(self) -> str:
        shown = self.agents if len(self.agents) <= 6 else (*self.agents[:3], "...", self.agents[-1])
        return f"{self.name} plays {', '.join(shown)}"


@dataclass(frozen=True)
class Spaces:
    """What a policy must know of its env. Discrete action leaves come before continuous ones."""

    observations: tuple[Leaf, ...]
    actions: tuple[Leaf, ...]
    mask: Literal["none", "info", "observation"] = "none"
    version: str = ""
    mask_key: str = MASK  # under which the info or the observation has it
    mask_order: tuple[int, ...] = ()  # the discrete actions as a flat mask lists them, if not in order
    # These are for an env with several agents. See multiagent/joint.py.
    groups: tuple[Group, ...] = ()
    turn_based: bool = False
    state: tuple[Leaf, ...] = ()  # what the env's `state()` gives, which only a critic sees

    def __post_init__(self) -> None:
        names = [leaf.name for leaf in self.observations]
        if not names or not self.actions:
            raise UsageError("the observation and action spaces cannot be empty")
        if len({*names, MASK}) <= len(names):
            raise UsageError(f"observation keys must differ when joined by dots: {', '.join(names)}")
        if sum(math.prod(leaf.input_shape) for leaf in self.observations) > MAX_INPUTS:
            raise UsageError(f"observations of more than {MAX_INPUTS} inputs are not supported")
        if any(not len(leaf.low) == len(leaf.high) == leaf.size for leaf in self.actions):
            raise UsageError("an action needs bounds for each of its elements")
        if sum(self.choices) + self.continuous > MAX_ACTION_OUTPUTS:
            raise UsageError(f"action spaces of more than {MAX_ACTION_OUTPUTS} outputs are not supported")
        if self.mask != "none" and not self.choices:
            raise UsageError("the env gives an action_mask, but has no discrete action")
        discrete = sum(leaf.kind == "discrete" for leaf in self.actions)
        if self.mask_order and sorted(self.mask_order) != list(range(discrete)):
            raise UsageError("a mask's order must list each discrete action once")

    @cached_property
    def choices(self) -> list[int]:
        return [n for leaf in self.actions if leaf.kind == "discrete" for n in leaf.choices]

    @property
    def continuous(self) -> int:
        return sum(leaf.size for leaf in self.actions if leaf.kind != "discrete")

    @property
    def bounded(self) -> Array:
        flags = [flag for leaf in self.actions if leaf.kind != "discrete" for flag in leaf.bounded]
        return np.array(flags, bool)

    @cached_property
    def action_size(self) -> int:
        return len(self.choices) + self.continuous

    @property
    def plain_discrete(self) -> bool:
        """Whether the action is one number from 0 up, so that an index needs no decoding."""
        first = self.actions[0]
        return (first.kind, first.path, first.shape, first.low) == ("discrete", (), (), (0,))

    @property
    def has_images(self) -> bool:
        has_own = any(leaf.kind == "image" for leaf in self.observations)
        return has_own or any(group.spaces.has_images for group in self.groups)

    @property
    def step_bytes(self) -> int:
        """About what one step takes in a rollout: its observation, its action and a few numbers."""
        return sum(array.nbytes for array in self.allocate(1).values()) + 4 * self.action_size + 16

    def array_types(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """Shape and dtype of each array that holds an observation. The mask travels as one of them."""
        types = {leaf.name: (leaf.shape, leaf.dtype) for leaf in self.observations}
        if self.mask != "none":
            types[MASK] = (sum(self.choices),), "bool"
        return types

    def allocate(self, *leading: int) -> dict[str, Array]:
        return {
            name: np.zeros((*leading, *shape), dtype) for name, (shape, dtype) in self.array_types().items()
        }

    def difference(self, expected: "Spaces", *, any_version: bool = False) -> str | None:
        """Why a policy made for `expected` cannot act here, if it cannot."""
        if difference := self._difference_in_agents(expected):
            return difference
        of_mask = () if self.mask == "none" else ("mask_key", "mask_order")
        version = () if any_version else ("version",)
        for part in ("state", "observations", "actions", "mask", *version, *of_mask):
            found, wanted = getattr(self, part), getattr(expected, part)
            if found != wanted:
                return f"the env's {part}: {_describe(found)} where the run has {_describe(wanted)}"
        return None

    def _difference_in_agents(self, expected: "Spaces") -> str | None:
        found, wanted = ([(group.name, group.agents) for group in own.groups] for own in (self, expected))
        if found != wanted:
            ours, theirs = (_describe(own.groups) if own.groups else "one agent" for own in (self, expected))
            advice = "; --group and --self-play set the grouping" if self.groups and expected.groups else ""
            return f"the env's agents: {ours} where the run has {theirs}{advice}"
        if self.turn_based != expected.turn_based:
            return "the agents take turns in one env, and act at once in the other"
        for group, other in zip(self.groups, expected.groups, strict=True):
            if difference := group.spaces.difference(other.spaces):
                return f"for the policy {group.name}, {difference}"
        return None


def channels_first(shape: tuple[int, ...]) -> bool:
    """Two equal neighbours are the sides; failing that, the channels are the shorter end."""
    if len(shape) < 3:
        return True
    first, middle, last = shape[-3:]
    if first == middle:
        return False
    return middle == last or first < last


def image_shape(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    """Channels, height and width. A fourth axis in front is a stack of frames, and joins the channels."""
    if not 2 <= len(shape) <= 4:
        return None
    height, width = shape[-2:] if channels_first(shape) else shape[-3:-1]
    if min(height, width) < MIN_IMAGE_SIDE:
        return None
    return math.prod(shape) // (height * width), height, width


def _describe(part: str | tuple[object, ...]) -> str:
    return repr(part) if isinstance(part, str) else f"({'; '.join(map(str, part))})"
