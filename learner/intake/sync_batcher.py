"""The batches of `--sync`, which must be the same in every run with one seed."""

from a3c.learner.intake.batchers import Batcher, PendingRollout


class SyncBatcher(Batcher):
    """A batch is one rollout from every worker, and all wait for the next weights."""

    _max_lag = 0
    _max_waiting = 1
    _copies: list[PendingRollout] | None = None  # that have come during this update; None between updates

    def _admit(self) -> list[PendingRollout]:
        hosts = self._registry.hosts
        present = sum(pending.host in hosts for pending in self._backlog)
        if not present or present < sum(len(host.workers) for host in hosts):
            return []
        self._copies = []
        # The order of arrival differs from run to run, and would change the order of the sums.
        return [
            self._remove(pending) for pending in sorted(self._backlog, key=lambda pending: pending.source)
        ]

    def _is_full(self) -> bool:
        return True

    @property
    def batch_steps(self) -> int:
        workers = sum(len(host.workers) for host in self._registry.hosts)
        return workers * self._config.envs_per_worker * self._config.rollout

    def pass_over(self, pending: PendingRollout) -> None:
        """It goes in with no steps, since the batch would wait for this worker for ever."""
        delivery = pending.delivery
        delivery.rollout.valid[:] = delivery.rollout.terminated[:] = False
        delivery.episodes, delivery.episode_count = [], 0
        pending.record.drops += 1
        self.put(pending)

    def after_update(self, learned: list[PendingRollout]) -> None:
        # A credit that reached a host before the new weights would start a rollout with the old ones.
        self._registry.offer_weights(to_all=True)
        for pending in (*learned, *(self._copies or ())):
            self._credit(pending)
        self._copies = None
        for pending in list(self._backlog):  # from a host that joined during the update, so already stale
            self.drop(self._remove(pending))

    def _credit_copy(self, pending: PendingRollout) -> None:
        if self._copies is None:
            self._credit(pending)
        else:
            self._copies.append(pending)
