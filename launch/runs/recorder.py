"""Writes a run's curves: metrics.jsonl, and the same numbers as TensorBoard events."""

import json
import logging
import time
from collections.abc import Callable
from typing import Any

from a3c.launch.runs.run_directory import RunDirectory
from a3c.learner.metrics import MetricsLine
from a3c.storage.files import open_atomically, write_atomically

log = logging.getLogger(__name__)
EVENT_SECONDS = 10  # TensorBoard itself looks no more often


class Recorder:
    """Writes metrics and status as they come. A full disk gets a warning, and does not stop the run."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._events_name = f"events.out.tfevents.{time.time_ns()}"
        self._unwritten: list[tuple[float, MetricsLine | int]] = []  # a number is a step that was rewound to
        self._flushed_at = time.monotonic()
        self.also_to: Callable[[MetricsLine], None] | None = None  # a tracker

    def rewind(self, steps: int) -> None:
        """Drop the lines past the checkpoint that training goes on from, so that a curve stays one line."""
        self._unwritten.append((time.time(), steps))
        if self._directory.metrics.exists():
            lines = self._directory.read_metrics() if steps else []
            try:
                with open_atomically(self._directory.metrics) as file:
                    file.writelines(_line(metrics) for metrics in lines if metrics["steps"] <= steps)
            except OSError as error:
                log.warning("metrics could not be written: %s", error)

    def add(self, metrics: MetricsLine, status: dict[str, Any]) -> None:
        try:
            with self._directory.metrics.open("ab") as file:
                file.write(_line(metrics))
        except OSError as error:
            log.warning("metrics could not be written: %s", error)
        self.set_status(status)
        if self.also_to:
            self.also_to(metrics)
        self._unwritten.append((time.time(), metrics))
        if time.monotonic() - self._flushed_at > EVENT_SECONDS:
            self.flush_events()

    def set_status(self, status: dict[str, Any]) -> None:
        try:
            write_atomically(self._directory.status, json.dumps(status).encode(), durable=False)
        except OSError as error:
            log.warning("the status could not be written: %s", error)

    def flush_events(self) -> None:
        unwritten, self._unwritten, self._flushed_at = self._unwritten, [], time.monotonic()
        if not unwritten:
            return
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # slow, so not at start-up
        from tensorboard.summary.writer.record_writer import RecordWriter

        events, path = [], self._directory.path / self._events_name
        if not path.exists():
            events.append(Event(wall_time=unwritten[0][0], file_version="brain.Event:2"))
        for at, entry in unwritten:
            if isinstance(entry, int):  # this record makes TensorBoard forget what it holds from that step on
                events.append(
                    Event(wall_time=at, step=entry + 1, session_log=SessionLog(status=SessionLog.START))
                )
                continue
            events.append(event := Event(wall_time=at, step=int(entry["steps"] or 0)))
            for name, value in entry.items():
                if value is not None and name != "steps":
                    event.summary.value.add(tag=name, simple_value=value)
        try:
            with path.open("ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            log.warning("TensorBoard events could not be written: %s", error)


def _line(metrics: MetricsLine) -> bytes:
    rounded = {name: float(f"{x:.7g}") if isinstance(x, float) else x for name, x in metrics.items()}
    return json.dumps(rounded).encode() + b"\n"
