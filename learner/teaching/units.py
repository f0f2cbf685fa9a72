"""Notices demonstrations that are in other units than the env, which no check of a file alone can show."""

import logging

import numpy as np

from a3c.arrays import Arrays
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces

log = logging.getLogger(__name__)
FAR = 20  # deviations of the demonstrated values


def warn_if_far_apart(shown: Rollout, played: Rollout, spaces: Spaces) -> None:
    """If some observation of every step that the policy has played lies far from the demonstrated ones."""
    theirs, ours = _valid_rows(shown, spaces), _valid_rows(played, spaces)
    for name in theirs:
        mean, deviation = theirs[name].mean(axis=0), theirs[name].std(axis=0)
        is_far = (deviation > 0) & (np.abs(ours[name] - mean).min(axis=0) > FAR * deviation)
        for column in np.flatnonzero(is_far)[:1]:
            log.warning(
                "%s[%d] is near %.4g in --demos, but near %.4g in the env; are they in the same units?",
                *(name, column, mean[column], ours[name][:, column].mean()),
            )


def _valid_rows(rollout: Rollout, spaces: Spaces) -> Arrays:
    return {
        leaf.name: rollout.observations[leaf.name][:-1][rollout.valid].reshape(-1, leaf.size).astype(float)
        for leaf in spaces.observations
        if leaf.kind == "vector"
    }
