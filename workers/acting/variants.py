"""Collects in a run that has tasks or stages."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from a3c.config.settings import Config
from a3c.data.rollout import Episode, Rollout
from a3c.multiagent.choosing import ActorPolicy
from a3c.workers.acting.collector import Collector
from a3c.workers.vitals import Vitals

OpenCollector = Callable[[int, int], AbstractContextManager[Collector]]  # from a stage and a task


class VariantCollector:
    """Has a `Collector` for each task of the learner's stage, and gives them turns of one rollout.

    Every worker plays every task, and the turn goes to the one that is furthest behind its share of the
    steps. So the shares hold however slow a task is, with any number of workers, and none of them waits.
    """

    def __init__(
        self, config: Config, policy: ActorPolicy, vitals: Vitals, open_collector: OpenCollector
    ) -> None:
        self.policy, self.vitals, self.version = policy, vitals, 0
        self._open_collector = open_collector
        self._weights = [task.weight for task in config.tasks] or [1.0]
        self._steps = vitals.task_steps  # they outlive a crash, which would otherwise upset the shares
        self._collectors: dict[int, Collector] = {}  # by task; each is built at its first turn
        self._held = ExitStack()
        self._stage = 0
        self._without_episodes = set(range(len(self._weights)))
        self._ended: list[Episode] = []

    def collect(self, version: int = 0, max_age: float = math.inf) -> Rollout:
        if (stage := int(self.policy.head.actor_values.get("stage", 0))) != self._stage:
            self.forget()
            self.close()  # before the next are built, since a simulator may hold a licence
            self._stage = stage
        task = self._next_task()
        if task not in self._collectors:
            self._collectors[task] = self._held.enter_context(self._open_collector(stage, task))
        collector = self._collectors[task]
        # A rebuild cuts every task's episodes, so one with long ones might otherwise never get a score.
        collector.allow_rebuild(self._without_episodes <= {task})
        is_counted = collector.has_inherited_all
        rollout = collector.collect(version, max_age)
        if not is_counted:
            self._steps[task] += rollout.valid.size  # failed ones too, or a broken task would take every turn
        if ended := collector.take_episodes():
            self._ended += ended
            self._without_episodes.discard(task)
        self.version = collector.version
        return rollout

    def forget(self) -> None:
        for collector in self._collectors.values():
            collector.forget()

    def take_episodes(self) -> list[Episode]:
        ended, self._ended = self._ended, []
        return ended

    def close(self) -> None:
        self._collectors = {}
        self._held.close()

    def _next_task(self) -> int:
        count, first = len(self._weights), self.policy.head.actor_index
        # Workers break ties in different orders, so that even the first batch has a mix of the tasks.
        order = [(first + offset) % count for offset in range(count)]
        return min(order, key=lambda task: self._steps[task] / self._weights[task])


AnyCollector = Collector | VariantCollector
