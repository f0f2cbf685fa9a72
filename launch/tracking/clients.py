"""The trackers' clients behind one interface, and the process that feeds one."""

import importlib
import itertools
import json
import logging
import os
import re
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.launch.processes.process import LauncherPipe

log = logging.getLogger(__name__)
POLL_SECONDS, RETRY_SECONDS = 0.2, 10.0
LINES_AT_ONCE = 100
Line = dict[str, float]


@dataclass(frozen=True)
class TrackedRun:
    """What a tracker is told of a run."""

    identity: str
    name: str
    directory: Path
    settings: dict[str, Any]


class Client(ABC):
    """One tracker. Where it sends, and under which account, is up to its own environment variables."""

    @abstractmethod
    def __init__(self, run: TrackedRun) -> None: ...

    @abstractmethod
    def send(self, lines: list[Line]) -> None: ...

    @abstractmethod
    def finish(self, state: str) -> None: ...


class Wandb(Client):
    """Curves go by `steps`, since its own counter cannot go back as a resume does."""

    def __init__(self, run: TrackedRun) -> None:
        wandb = importlib.import_module("wandb")
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "a3c"),
            dir=os.environ.get("WANDB_DIR", run.directory),
            id=run.identity,
            name=run.name,
            resume="allow",
            settings=wandb.Settings(silent=True, console="off"),
        )
        self._run.config.update(run.settings, allow_val_change=True)
        self._run.define_metric("*", step_metric="steps")
        log.info("Tracking with wandb in %s", self._run.url or Path(self._run.dir).parent)

    def send(self, lines: list[Line]) -> None:
        for line in lines:
            self._run.log(line)

    def finish(self, state: str) -> None:
        self._run.finish(exit_code=int(state == "failed"))


class Mlflow(Client):
    """A parameter cannot change there, so a resume's changes are tags."""

    def __init__(self, run: TrackedRun) -> None:
        mlflow = importlib.import_module("mlflow")
        self._entities, self._client = mlflow.entities, mlflow.MlflowClient()
        client, experiment = (
            self._client,
            mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "a3c")),
        )
        earlier = client.search_runs([experiment.experiment_id], f"tags.a3c_run = '{run.identity}'")
        if earlier:
            own = earlier[0]
        else:
            own = client.create_run(
                experiment.experiment_id, tags={"a3c_run": run.identity}, run_name=run.name
            )
        self._id, known = own.info.run_id, own.data.params
        texts = {name: str(value) for name, value in run.settings.items()}
        new = [self._entities.Param(name, text) for name, text in texts.items() if name not in known]
        changed = [
            self._entities.RunTag(name, text) for name, text in texts.items() if known.get(name, text) != text
        ]
        client.log_batch(self._id, params=new, tags=changed)
        client.update_run(self._id, status="RUNNING")
        log.info("Tracking with mlflow as run %s", self._id)

    def send(self, lines: list[Line]) -> None:
        now = int(1000 * time.time())
        metrics = [
            self._entities.Metric(_legal_in_mlflow(name), value, now, int(line["steps"]))
            for line in lines
            for name, value in line.items()
        ]
        self._client.log_batch(self._id, metrics)

    def finish(self, state: str) -> None:
        self._client.set_terminated(
            self._id, {"finished": "FINISHED", "failed": "FAILED"}.get(state, "KILLED")
        )


CLIENTS: dict[str, type[Client]] = {"wandb": Wandb, "mlflow": Mlflow}


def follow(pipe: LauncherPipe, name: str, run: TrackedRun, path: Path) -> None:
    """Sends the lines of the file as they come. The last is the state in which the run ended."""
    with open(os.devnull, "r+") as nowhere:  # a client's prompts and banners would garble the live view
        for descriptor in range(3):
            os.dup2(nowhere.fileno(), descriptor)
    client, position = CLIENTS[name](run), 0
    while True:
        texts = _whole_lines(path, position)
        entries = list(map(json.loads, texts))
        state = entries.pop() if entries and isinstance(entries[-1], str) else None
        try:
            if entries:
                client.send([{key: x for key, x in line.items() if x is not None} for line in entries])
        except Exception as error:  # a server may come back
            log.warning("--track %s raised %.300r, and will try again", name, error)
            time.sleep(RETRY_SECONDS)
            continue
        position += sum(map(len, texts))
        if state:
            client.finish(state)
            return
        if len(texts) < LINES_AT_ONCE:
            time.sleep(POLL_SECONDS)


def _whole_lines(path: Path, position: int) -> list[bytes]:
    with path.open("rb") as file:
        file.seek(position)
        return [line for line in itertools.islice(file, LINES_AT_ONCE) if line.endswith(b"\n")]


def _legal_in_mlflow(name: str) -> str:
    """It takes a metric's name for a path."""
    return "/".join(part.strip(".") or "_" for part in re.sub(r"[^\w./ -]", "_", name).split("/"))[:250]
