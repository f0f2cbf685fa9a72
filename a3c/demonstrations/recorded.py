"""Recorded episodes, whatever file they came from: checks them, and makes rollouts of them."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.actions import ActionDecoder
from a3c.data.masks import is_masked_out
from a3c.data.observations import part_of, unusable_rows
from a3c.data.rollout import Rollout
from a3c.data.spaces import MASK, Spaces
from a3c.errors import UsageError
from a3c.journal.step import MAX_REWARD
from a3c.variants import index_of

MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class RecordedEpisode:
    """N steps in the env's own units, not yet checked."""

    name: str
    observations: Arrays  # [N + 1, ...] by leaf, and the mask if the env has one
    actions: Array  # [N, action_size], with the leaves in the order of `Spaces`
    rewards: Array
    terminated: bool
    env: str = ""  # each of these is empty where the file does not say
    task: str = ""


def as_rollouts(episodes: Sequence[RecordedEpisode], config: Config, spaces: Spaces) -> list[Rollout]:
    """One for each episode."""
    for env in {episode.env for episode in episodes}:
        _check_env(env, config)
    if not (whole := [episode for episode in episodes if len(episode.rewards)]):
        raise UsageError("it holds no whole step")
    return [_checked(episode, config, spaces) for episode in whole]


def _check_env(recorded: str, config: Config) -> None:
    """Only ids are compared, since a module or a command may go by several names."""
    ours = {config.variant(*indices).env for indices in config.variant_indices()}
    ids = [re.fullmatch(r"(?:[\w.]+:)?([\w/.-]+)-v\d+", name) for name in (recorded, *ours)]
    theirs, *own = (match[1] if match else None for match in ids)
    if theirs and all(own) and theirs not in own:
        raise UsageError(f"it was recorded in {recorded}, but the run's env is {', '.join(sorted(ours))}")


def _checked(episode: RecordedEpisode, config: Config, spaces: Spaces) -> Rollout:
    length = len(episode.rewards)
    observations = spaces.allocate(length + 1)
    for leaf in spaces.observations:
        given = episode.observations[leaf.name]
        if bad := unusable_rows(leaf, given.reshape(length + 1, -1)):
            raise _mistake(episode, bad[0], f"{leaf.name} is not finite, or is outside its space")
        observations[leaf.name][:] = part_of(given, dataclasses.replace(leaf, path=()), (length + 1,))
    if MASK in observations:
        observations[MASK][:] = episode.observations[MASK]
    actions = _encoded_actions(episode, spaces)
    if MASK in observations and (ruled_out := is_masked_out(spaces, actions, observations[MASK][:-1])).any():
        raise _mistake(episode, int(ruled_out.argmax()), "the action mask rules its action out")
    if not (is_usable := np.abs(episode.rewards) < MAX_REWARD).all():
        raise _mistake(episode, int(is_usable.argmin()), "the reward is not finite")
    rewards, is_last = episode.rewards.astype(np.float32)[:, None], np.arange(length)[:, None] == length - 1
    task = index_of(episode.task, config.tasks, "task") if episode.task and config.tasks else 0
    return Rollout(
        observations={name: x[:, None] for name, x in observations.items()},
        final_observations={name: x[length + episode.terminated :] for name, x in observations.items()},
        state=np.zeros((1, 0), np.float32),
        actions=actions[:, None],
        log_probs=np.zeros_like(rewards),
        rewards=rewards,
        running_returns=np.zeros_like(rewards),
        terminated=is_last & episode.terminated,
        truncated=is_last & (not episode.terminated),
        valid=np.ones_like(is_last),
        columns={"task": np.array([task])},
    )


def _encoded_actions(episode: RecordedEpisode, spaces: Spaces) -> Array:
    parts = []
    for decoder in ActionDecoder(spaces).leaves:
        own = episode.actions[:, decoder.columns]
        if (is_illegal := decoder.is_illegal(own)).any():
            step = int(is_illegal.any(axis=1).argmax())
            raise _mistake(
                episode, step, f"the action {own[step].tolist()} is outside its space, {decoder.leaf}"
            )
        parts.append(decoder.encode(own))
    return np.hstack(parts)


def _mistake(episode: RecordedEpisode, step: int, what: str) -> UsageError:
    return UsageError(f"in step {step} of episode {episode.name}, {what}")
