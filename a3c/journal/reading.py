"""Makes a rollout of a journal: for its worker, or at a stop for whoever saves what the workers leave."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Episode, Rollout
from a3c.data.spaces import MASK, Spaces
from a3c.journal.file import Journal, journals_of
from a3c.journal.outbox import saved_deliveries
from a3c.journal.running_returns import RewardHistory, running_returns, without_outliers
from a3c.journal.step import End
from a3c.policies.heads import Head, build_head
from a3c.transport import protocol

# Rows for `terminated`, `truncated` and `valid`, with a column for each kind of end.
FLAGS = np.array(
    [
        [kind in (End.TERMINATED, End.FAILED) for kind in End],
        [kind is End.TRUNCATED for kind in End],
        [kind not in (End.NO_STEP, End.FAILED) for kind in End],
    ]
)


class Reading(NamedTuple):
    """A journal's rollout, and what the next one goes on from."""

    rollout: Rollout
    running_return: Array
    history: RewardHistory
    outlier: float | None  # the largest reward that was left out of the running returns


def read(journal: Journal, head: Head, config: Config) -> Reading:
    """Of one that is sealed or interrupted. The rollout shares no memory with it."""
    header, length = journal.header, journal.header.length
    ends, rewards = journal.ends[:length], journal.rewards[:length].copy()
    terminated, truncated, valid = FLAGS.take(ends, axis=1)
    envs, times = truncated.T.nonzero()
    learned = np.clip(rewards, -1, 1) if config.clip_rewards else rewards
    usual, history = without_outliers(learned, RewardHistory(header.usual_reward, header.recent_outliers))
    if config.normalize_rewards:
        returns, carried = running_returns(usual, ends.astype(bool), journal.running_return, config.gamma)
    else:
        returns, carried = np.zeros_like(rewards), journal.running_return
    rollout = Rollout(
        observations={name: x[: length + 1].copy() for name, x in journal.observations.items()},
        final_observations={name: x[times, envs] for name, x in journal.final_observations.items()},
        state=journal.state.copy(),
        actions=journal.actions[:length].copy(),
        log_probs=_log_probs(journal, head),
        rewards=rewards,
        running_returns=returns,
        terminated=terminated,
        truncated=truncated,
        valid=valid,
        columns=_columns(journal, config),
    )
    outlier = None if usual is learned else float(rewards.flat[np.abs(rewards).argmax()])
    return Reading(rollout, carried, history, outlier)


def leftovers(folder: Path, config: Config, spaces: Spaces, lease: int) -> Iterator[protocol.Delivery]:
    """What each of a host's workers has no credit for, or has not sent. The learner passes over copies."""
    head = build_head(config, spaces)
    for worker in range(config.workers or 0):
        for delivery in saved_deliveries(folder, worker):  # a worker that has crashed cannot repeat them
            delivery.lease = lease
            yield delivery
        for found in journals_of(folder, worker, spaces):
            if not (journal := found.snapshot()):
                continue
            journal.interrupt(env_failed=False)
            if journal.header.length:
                episodes = _excuse_last_failures(journal)
                rollout = read(journal, head, config).rollout
                yield protocol.Delivery.of(lease, worker, 0, journal.header.version, rollout, episodes)


def _excuse_last_failures(journal: Journal) -> list[Episode]:
    """A scheduler's signal also reaches the simulator, which may die before its worker knows of the stop."""
    last, episodes = journal.ends[journal.header.length - 1], journal.episodes()
    for env in np.flatnonzero(last == End.FAILED):
        last[env] = End.NO_STEP
        if episodes and episodes[-1].failed:
            episodes.pop()
    return episodes


def _columns(journal: Journal, config: Config) -> Arrays:
    header, envs = journal.header, len(journal.sequence)
    columns = {"env": header.first_env + np.arange(envs), "sequence": journal.sequence.copy()}
    if config.tasks:
        columns["task"] = np.full(envs, header.task, np.int64)
    if header.by_teacher:
        columns["teacher"] = np.ones(envs, np.int64)
    return columns


def _log_probs(journal: Journal, head: Head) -> Array:
    """Once per rollout, because sampling needs no probabilities."""
    length = journal.header.length
    steps, mask = length * len(journal.state), None
    if MASK in journal.observations:
        mask = journal.observations[MASK][:length].reshape(steps, -1)
    outputs, actions = (
        journal.outputs[:length].reshape(steps, -1),
        journal.actions[:length].reshape(steps, -1),
    )
    return head.log_probs(outputs, mask, actions).reshape(length, -1).astype(np.float32)
