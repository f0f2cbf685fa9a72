"""Learns for several policies from one joint batch."""

import functools
import statistics
from collections import deque
from pathlib import Path

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.learner.interface import Job, Learner, LearnerState, Update
from a3c.learner.multiagent.member import member_for
from a3c.learner.scores.episodes import WINDOW
from a3c.learning.losses import Stats
from a3c.multiagent.joint import Status, span_of
from a3c.multiagent.policy import JointPolicy, prefix_of
from a3c.multiagent.splitting import JointRollout
from a3c.storage.saved_batch import under


class JointLearner(Learner):
    """Each batch gives every policy one update, from the steps of its own agents."""

    def __init__(self, config: Config, policy: JointPolicy) -> None:
        self.batch_steps = config.batch
        self._policy, self._groups = policy, policy.spaces.groups
        self._members = [member_for(config, acting) for acting in policy.members]
        self._batch: tuple[JointRollout, int] | None = None  # with its number of steps
        self._returns: list[deque[float]] = [deque(maxlen=WINDOW) for _ in self._groups]
        self._steps = np.zeros(len(self._groups), np.int64)  # that each policy has learned from

    def wants_data(self) -> bool:
        return self._batch is None

    def observe(self, batch: Rollout) -> None:
        joint = JointRollout(batch, self._policy.spaces)
        self._batch = joint, batch.steps
        for status, players in zip(*joint.finished(), strict=True):
            self._note_episode(status, players)

    def ready(self) -> bool:
        return self._batch is not None

    def next_update(self, steps: int, seconds: float) -> Job:
        assert self._batch, "the loop asks only when it is ready"
        (joint, size), self._batch = self._batch, None
        return functools.partial(self._update, joint, steps - size, seconds)

    def state(self) -> LearnerState:
        arrays = {"steps": self._steps.copy()}
        for index, member in enumerate(self._members):
            own = member.arrays() | {"returns": np.array(self._returns[index], float)}
            arrays |= {prefix_of(index) + name: array for name, array in own.items()}
        return LearnerState(np.zeros(0, np.float32), arrays)

    def restore(self, state: LearnerState | None, directory: Path) -> None:
        for index, member in enumerate(self._members):
            own: Arrays = under(prefix_of(index), state.arrays) if state else {}
            member.restore(own, directory)
            self._returns[index].extend(map(float, own.get("returns", ())))
        if state:
            self._steps[:] = state.arrays["steps"]

    def start_from(self, state: LearnerState) -> None:
        for index, member in enumerate(self._members):
            member.start_from(under(prefix_of(index), state.arrays))

    def begin_stage(self) -> None:
        for returns in self._returns:
            returns.clear()

    def report(self) -> Stats:
        line: Stats = {}
        for group, returns, steps in zip(self._groups, self._returns, self._steps.tolist(), strict=True):
            line[f"policy/{group.name}/steps"] = steps
            if returns:
                line[f"policy/{group.name}/return_mean"] = statistics.fmean(returns)
        return line

    def idle(self) -> None:
        for member in self._members:
            member.learner.idle()

    def close(self) -> None:
        for member in self._members:
            member.learner.close()

    def _note_episode(self, status: Array, players: Array) -> None:
        counts = (status[:, Status.HAS_JOINED] > 0) & (players == 0)
        for group, returns in zip(self._groups, self._returns, strict=True):
            span = span_of(self._policy.spaces, group)
            if own := status[span, Status.RETURN][counts[span]].tolist():
                returns.append(statistics.fmean(own))

    def _update(self, joint: JointRollout, steps_before: int, seconds: float) -> Update:
        """The run's statistics are the means of the policies'."""
        network, normalizer = self._policy.network, self._policy.normalizer
        delta, moments = np.zeros(network.layout.size, np.float32), np.zeros_like(normalizer.statistics)
        stats: Stats = {}
        by_name: dict[str, list[float]] = {}
        for index, (group, member) in enumerate(zip(self._groups, self._members, strict=True)):
            batch = joint.of_group(group)
            if not (batch and (update := member.update(batch, steps_before, seconds))):
                continue
            self._steps[index] += batch.steps
            delta[network.slices[prefix_of(index)]] = update.delta
            normalizer.split(moments)[index][:] = update.moments
            for name, value in update.stats.items():
                stats[f"policy/{group.name}/{name}"] = value
                by_name.setdefault(name, []).append(value)
        stats |= {name: sum(values) / len(values) for name, values in by_name.items()}
        if "collapsed" in stats:  # one policy may have little to choose from, or be done early
            stats["collapsed"] = min(by_name["collapsed"])
        return Update(delta, stats, moments)
