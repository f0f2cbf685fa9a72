"""Writes a run's curves: metrics.jsonl, and the same numbers as TensorBoard events."""

import json
import logging
import time
from typing import Any

from a3c.checkpoint import write_atomically
from a3c.launch.run_directory import RunDirectory
from a3c.learner.ledger import Metrics

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._events = directory.path / f"events.out.tfevents.{time.time_ns()}"
        self._rewound_to: int | None = None

    def rewind(self, steps: int) -> None:
        """Drop the lines past the checkpoint that training goes on from, so that a curve stays one line."""
        self._rewound_to = steps
        if self._directory.metrics.exists():
            kept = [
                _line(metrics) for metrics in self._directory.read_metrics() if 0 < steps >= metrics["steps"]
            ]
            try:
                write_atomically(self._directory.metrics, b"".join(kept))
            except OSError as error:
                log.warning("metrics could not be written: %s", error)

    def add(self, metrics: Metrics, status: dict[str, Any]) -> None:
        try:
            with self._directory.metrics.open("ab") as file:
                file.write(_line(metrics))
            self.set_status(status)
            self._add_event(metrics)
        except OSError as error:
            log.warning("metrics could not be written: %s", error)

    def set_status(self, status: dict[str, Any]) -> None:
        try:
            write_atomically(self._directory.status, json.dumps(status).encode(), durable=False)
        except OSError as error:
            log.warning("the status could not be written: %s", error)

    def _add_event(self, metrics: Metrics) -> None:
        # Imported at the first report, when the workers are already stepping.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = [] if self._events.exists() else [Event(wall_time=time.time(), file_version="brain.Event:2")]
        if (
            self._rewound_to is not None
        ):  # this record makes TensorBoard forget what it holds from that step on
            events.append(
                Event(
                    wall_time=time.time(),
                    step=self._rewound_to + 1,
                    session_log=SessionLog(status=SessionLog.START),
                )
            )
            self._rewound_to = None
        events.append(event := Event(wall_time=time.time(), step=int(metrics["steps"] or 0)))
        for name, value in metrics.items():
            if value is not None and name != "steps":
                event.summary.value.add(tag=name, simple_value=value)
        with self._events.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())


def _line(metrics: Metrics) -> bytes:
    rounded = {name: float(f"{x:.7g}") if isinstance(x, float) else x for name, x in metrics.items()}
    return json.dumps(rounded).encode() + b"\n"
