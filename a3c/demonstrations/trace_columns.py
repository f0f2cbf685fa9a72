"""The names of a trace's columns. See docs/teachers.md for the format."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.data.spaces import MASK, Leaf, Spaces

FORMAT, FORMAT_COLUMN = 1, "trace_format"
MAX_LEAF_COLUMNS = 1024  # a larger array, such as an image, is left out: a spreadsheet has 16,384 columns
MAX_INFO_COLUMNS = 64  # for one array in an info
MAX_TEXT_LENGTH = 1000


def observation_columns(spaces: Spaces) -> dict[str, list[str]]:
    """By the name of each array of an observation, the mask included."""
    columns = {leaf.name: _of_leaf("observation", leaf) for leaf in spaces.observations if fits(leaf)}
    if spaces.mask != "none":
        columns[MASK] = [f"{MASK}[{choice}]" for choice in range(sum(spaces.choices))]
    return columns


def action_columns(spaces: Spaces) -> list[str]:
    return [name for leaf in spaces.actions for name in _of_leaf("action", leaf)]


def flatten_info(cells: dict[str, Any], value: object, name: str = "info") -> None:
    """Adds an env's `info` to `cells`, by column. What is neither a number nor text is left out."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            flatten_info(cells, item, f"{name}.{key}")
    elif isinstance(value, str):
        cells[name] = value[:MAX_TEXT_LENGTH]
    elif isinstance(value, numbers.Real | np.bool_):
        cells[name] = value
    elif isinstance(value, np.ndarray) and value.ndim == 0:
        flatten_info(cells, value[()], name)
    elif (
        isinstance(value, list | tuple | np.ndarray)
        and getattr(value, "size", len(value)) <= MAX_INFO_COLUMNS
    ):
        for index, item in enumerate(value):
            flatten_info(cells, item, f"{name}[{index}]")


def fits(leaf: Leaf) -> bool:
    return leaf.size <= MAX_LEAF_COLUMNS


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """`speed` for one number, `position[2]` within a vector, `grid[0][3]` within a matrix."""
    if np.prod(shape) == 1:
        return [name]
    return [name + "".join(f"[{i}]" for i in index) for index in np.ndindex(shape)]


def _of_leaf(root: str, leaf: Leaf) -> list[str]:
    return element_names(".".join(map(str, [root, *leaf.path])), leaf.shape)
