"""Reads Gymnasium's spaces into `Spaces`."""

import dataclasses
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from a3c.data.spaces import MASK, MASK_KEYS, Leaf, Path, Spaces, image_shape
from a3c.errors import UsageError


def read_spaces(
    observation_space: Any, action_space: Any, info_keys: Collection[str] = (), *, rules: int = 2
) -> Spaces:
    """`info_keys` are those of a reset's info, and `rules` is the setting `input_rules`."""
    parts = [(path, space) for path, space in _walk(observation_space) if not (path and _is_text(space))]
    leaves = [_observation_leaf(path, _supported(path, space)) for path, space in parts]
    acted = _walk(action_space, may_be_empty=rules == 1)
    declared = [_action_leaf(path, _supported(path, space)) for path, space in acted]
    if rules > 1:
        declared = [dataclasses.replace(leaf, wide=_means_its_wide_bounds(leaf)) for leaf in declared]
    # Equal Dict spaces can list their keys in different orders, and a network must not depend on that.
    leaves.sort(key=lambda leaf: leaf.path)
    actions = tuple(sorted(declared, key=lambda leaf: (leaf.kind != "discrete", leaf.path)))
    order = tuple(actions.index(leaf) for leaf in declared if leaf.kind == "discrete")
    if rules == 1 or order == tuple(sorted(order)):
        order = ()
    has_choices = actions and actions[0].kind == "discrete"
    for key in MASK_KEYS if rules > 1 and has_choices else (MASK,):
        others = tuple(leaf for leaf in leaves if leaf.path[:1] != (key,))
        if len(others) < len(leaves):
            return Spaces(others, actions, "observation", mask_key=key, mask_order=order)
        if key in info_keys:
            return Spaces(others, actions, "info", mask_key=key, mask_order=order)
    return Spaces(tuple(leaves), actions, mask_order=order)


def notes_on(observation_space: Any, spaces: Spaces) -> list[str]:
    """Where a3c reads the spaces otherwise than their author may expect."""
    texts = [_name(path) for path, space in _walk(observation_space) if _is_text(space)]
    notes = [f"the observation's {name} is text, so it is left out" for name in texts]
    for leaf in spaces.actions:
        is_finite = np.maximum(np.abs(leaf.low), np.abs(leaf.high)) < 1e30
        if leaf.kind != "discrete" and (is_finite & ~leaf.bounded).any():
            notes.append(
                f"the action {leaf} has bounds that seem to stand for infinity, so it stays near 0; "
                "to use all of it, wrap the env in Gymnasium's RescaleAction"
            )
    return notes


def _walk(space: Any, path: Path = (), *, may_be_empty: bool = True) -> Iterator[tuple[Path, Any]]:
    """The parts that are not nested, in the space's own order."""
    from gymnasium import spaces  # not at the top: a launcher or a deployed policy never needs Gymnasium

    if isinstance(space, spaces.Dict | spaces.Tuple) and not (len(space) or may_be_empty):
        raise UsageError(f"the action space has an empty {type(space).__name__}; leave it out")
    if isinstance(space, spaces.Dict):
        if not all(isinstance(key, str) for key in space):
            raise UsageError(f"the keys of a Dict space must be strings, not {list(space)}")
        for key, part in space.items():
            yield from _walk(part, (*path, key), may_be_empty=may_be_empty)
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _walk(part, (*path, index), may_be_empty=may_be_empty)
    else:
        yield path, space


def _supported(path: Path, space: Any) -> Any:
    from gymnasium import spaces

    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        where = f"{_name(path)}: " if path else ""
        raise UsageError(
            f"{where}{type(space).__module__}.{type(space).__name__} is not a supported space; use "
            "Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them"
        )
    return space


def _means_its_wide_bounds(leaf: Leaf) -> bool:
    """3e6 watts is meant. For infinity, people write 1e9, 9999999, or a type's largest value."""
    sizes = np.maximum(np.abs(leaf.low), np.abs(leaf.high))[~leaf.bounded]
    sizes = sizes[np.isfinite(sizes)]
    exponents = np.log10(sizes)
    stands_in = (np.abs(exponents - exponents.round()) < 1e-6) | (sizes >= np.iinfo(np.int32).max)
    return bool(sizes.size and not stands_in.any())


def _is_text(space: Any) -> bool:
    """By its dtype, since packages such as MiniGrid have text spaces of their own."""
    return getattr(getattr(space, "dtype", None), "kind", None) in ("U", "S")


def _name(path: Path) -> str:
    return ".".join(map(str, path))


def _flat(bound: Any) -> tuple[float, ...]:
    return tuple(np.ravel(bound).astype(float).tolist())


def _discrete_leaf(path: Path, space: Any) -> Leaf:
    choices = space.nvec if hasattr(space, "nvec") else space.n
    high = np.asarray(space.start, np.int64) + choices - 1
    return Leaf(path, "discrete", space.shape, space.dtype.name, _flat(space.start), _flat(high))


def _observation_leaf(path: Path, space: Any) -> Leaf:
    if hasattr(space, "start"):
        return _discrete_leaf(path, space)
    shape = tuple(map(int, space.shape))
    if hasattr(space, "high") and image_shape(shape) and (space.dtype == np.uint8 or len(shape) > 2):
        brightest = float(space.high.max())
        return Leaf(path, "image", shape, space.dtype.name, high=(brightest if 0 < brightest < 1e6 else 1.0,))
    return Leaf(path, "vector", shape, space.dtype.name)


def _action_leaf(path: Path, space: Any) -> Leaf:
    if hasattr(space, "start"):
        return _discrete_leaf(path, space)
    shape = tuple(map(int, space.shape))
    if hasattr(space, "high"):
        return Leaf(path, "vector", shape, space.dtype.name, _flat(space.low), _flat(space.high))
    return Leaf(path, "discrete", shape, space.dtype.name, _flat(np.zeros(shape)), _flat(np.ones(shape)))
