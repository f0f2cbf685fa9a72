"""Names the hosts that do much worse than the rest of a run's, so that a bad node stands out."""

import statistics
from collections.abc import Callable

from a3c.launch.runs.figures import figure
from a3c.launch.runs.status import Status

# Below these, a difference may well be chance.
ENOUGH_STEPS, ENOUGH_STEPS_PER_SECOND, ENOUGH_FAILURES, ENOUGH_LAG, ENOUGH_BYTES = 20, 5, 5, 5, 200e6
SETTLING_SECONDS = 10


def odd_hosts(hosts: list[Status]) -> list[str]:
    hosts = [host for host in hosts if host["workers"]]
    lines = []
    for host in hosts:
        if not (others := [other for other in hosts if other is not host]):
            break
        found = [check(host, others) for check in (_speed, _failures, _memory, _lag)]
        if any(found):
            lines.append(f"{host['name']} stands out: {'; '.join(filter(None, found))}")
    return lines


def _speed(host: Status, others: list[Status]) -> str | None:
    def recent(host: Status) -> float:
        return float(host["steps_per_s"] / len(host["workers"]))

    def since_it_joined(host: Status) -> float:
        return float(host["steps"] / max(1, host.get("worker_seconds", 0)))

    if host.get("worker_seconds", 0) < SETTLING_SECONDS * len(host["workers"]):
        return None
    if _usual(others, lambda other: other["steps_per_s"]) >= ENOUGH_STEPS_PER_SECOND:
        rate = recent
    elif _usual(others, since_it_joined) * host["worker_seconds"] >= ENOUGH_STEPS:
        rate = since_it_joined
    else:
        return None
    own, usual = rate(host), _usual(others, rate)
    return f"{figure(own)} steps/s a worker, against {figure(usual)}" if own < usual / 2 else None


def _failures(host: Status, others: list[Status]) -> str | None:
    def per_worker(host: Status) -> float:
        return float(max(host["restarts"], host["lost_episodes"]) / len(host["workers"]))

    own, usual = per_worker(host), _usual(others, per_worker)
    if own > 3 * usual and own * len(host["workers"]) >= ENOUGH_FAILURES:
        return f"{figure(own)} failures a worker, against {figure(usual)}"
    return None


def _memory(host: Status, others: list[Status]) -> str | None:
    def per_worker(host: Status) -> float:
        return float(host.get("memory", 0) / len(host["workers"]))

    own, usual = per_worker(host), _usual(others, per_worker)
    if usual and own > 2 * usual and own > usual + ENOUGH_BYTES:
        return f"{own / 1e6:,.0f} MB a worker, against {usual / 1e6:,.0f}"
    return None


def _lag(host: Status, others: list[Status]) -> str | None:
    if not (known := [other for other in others if other["lag"] is not None]):
        return None
    own, usual = host["lag"] or 0, _usual(known, lambda other: other["lag"])
    if own > 3 * usual and own > usual + ENOUGH_LAG:
        return f"a lag of {figure(own)}, against {figure(usual)}"
    return None


def _usual(hosts: list[Status], measure: Callable[[Status], float]) -> float:
    return statistics.median(map(measure, hosts))
