"""What each host and worker is doing, and where the time goes."""

import os
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from a3c.config.settings import Config
from a3c.errors import printable
from a3c.launch.runs.forecast import Forecast
from a3c.learner.events import HostReport, Report
from a3c.learner.intake.hosts import WorkerRecord
from a3c.transport.protocol import Health

FORMAT = 1
ACTIVITIES = ("simulator", "inference", "learning", "waiting")
BUSY_LEARNER = 0.6  # of the time; above this, actors that wait are taken to wait for it
Status = dict[str, Any]


class StatusBoard:
    """Builds the content of status.json. Rates and shares are differences over the last few reports."""

    def __init__(self, config: Config) -> None:
        self._forecast = Forecast(config)
        self._stages = [stage.name for stage in config.stages]
        self._returns: deque[tuple[float, float]] = deque()
        self._history: deque[dict[str, list[Health]]] = deque(maxlen=5)
        self.latest: Status = {
            "format": FORMAT,
            "state": "running",
            "pid": os.getpid(),
            "metrics": {},
            "hosts": [],
        }

    def note(self, **facts: Any) -> Status:
        self.latest = self.latest | facts | {"time": time.time()}
        return self.latest

    def update(self, report: Report, local: list[Health]) -> Status:
        health = {host.name: host.health for host in report.hosts} | {report.hosts[0].name: local}
        hosts = [self._host(host, health[host.name]) for host in report.hosts if host.records]
        self._history.append(health)
        workers = [worker for host in hosts for worker in host["workers"]]
        if (stage := report.metrics.get("stage")) and self._stages[int(stage) - 1] != self.latest.get(
            "stage"
        ):
            self.note(stage=self._stages[int(stage) - 1])
            self._returns.clear()
        everyone = [own for host in health.values() for own in host]
        return self.note(
            metrics=report.metrics,
            hosts=hosts,
            time_shares=_mean_shares(workers),
            # At the end, the learner has taken what it could from the workers' journals.
            unsent_steps=0 if report.is_last else sum(own.unsent_steps for own in everyone),
            return_change=self._return_change(report),
            **self._forecast.update(report, everyone),
        )

    def _return_change(self, report: Report) -> float | None:
        """Over about the last tenth of the steps."""
        steps, score, past = report.metrics["steps"] or 0, report.metrics["return_mean"], self._returns
        if score is None:
            return None
        if not past or steps > 1.01 * past[-1][0]:
            past.append((steps, score))
        while len(past) > 1 and past[1][0] <= 0.9 * steps:
            past.popleft()
        return score - past[0][1] if past[0][0] < steps else None

    def _host(self, host: HostReport, health: list[Health]) -> Status:
        earlier = next((past[host.name] for past in self._history if past.get(host.name)), [])
        workers = [
            _worker(index, record, now, earlier[index] if index < len(earlier) else None)
            for index, (record, now) in enumerate(zip(host.records, health, strict=False))
        ]
        lags = [worker["lag"] for worker in workers if worker["lag"] is not None]
        summed = ("steps", "steps_per_s", "drops", "restarts", "lost_episodes", "memory")
        return {
            "name": host.name,
            **{name: sum(worker[name] for worker in workers) for name in summed},
            "worker_seconds": sum(sum(own.seconds) for own in health),
            "lag": sum(lags) / len(lags) if lags else None,
            "time_shares": _mean_shares(workers),
            "workers": workers,
        }


def _worker(index: int, record: WorkerRecord, now: Health, before: Health | None) -> Status:
    if before is None or sum(before.seconds) >= sum(now.seconds):
        before = Health(0, 0, 0, 0, 0, (0, 0, 0, 0), "")
    spent = [max(0.0, after - earlier) for after, earlier in zip(now.seconds, before.seconds, strict=True)]
    elapsed = max(sum(spent), 1e-9)
    return {
        "index": index,
        "pid": now.pid,
        "steps": now.steps,
        "unsent_steps": now.unsent_steps,
        "steps_per_s": (now.steps - before.steps) / elapsed,
        "lag": record.lag,
        "drops": record.drops,
        "restarts": now.restarts,
        "lost_episodes": now.lost_episodes,
        "memory": now.memory,
        "last_error": printable(now.last_error) or None,
        "time_shares": {name: seconds / elapsed for name, seconds in zip(ACTIVITIES, spent, strict=True)},
    }


def _mean_shares(workers: Sequence[Status]) -> dict[str, float]:
    return {name: sum(w["time_shares"][name] for w in workers) / max(1, len(workers)) for name in ACTIVITIES}


def bottleneck(status: Status) -> str:
    shares = status["time_shares"]
    if (largest := max(shares, key=shares.__getitem__)) != "waiting":
        return {
            "simulator": "the simulator; more workers or hosts will help",
            "inference": "choosing actions; raise --envs-per-worker",
            "learning": "the actors' gradients; raise --envs-per-worker or --rollout",
        }[largest]
    if status["metrics"]["learner_busy"] > BUSY_LEARNER:
        return "the learner; more workers will not help"
    return "waiting: for a core, the network, or under --sync the slowest worker"
