"""`--track`, with the real clients: wandb offline, and MLflow with a local store."""

import json
import struct
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from support.commands import free_port, metrics, run

pytestmark = pytest.mark.system
TRAIN = [
    "train",
    "--env",
    "CartPole-v1",
    "--serial",
    "--steps",
    3000,
    "--report-every",
    0.05,
    "--run-dir",
    "run",
]


@pytest.fixture(autouse=True)
def local_only(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').absolute()}")


def curve():
    return [(line["steps"], line["return_mean"]) for line in metrics() if line["return_mean"] is not None]


def test_mlflow_gets_every_line_and_a_resume_adds_to_the_same_run():
    import mlflow

    task = "--task={'name': '=odd: ../name'}"
    assert "warning" not in run(*TRAIN, task, "--track", "mlflow", "--close-timeout", 120).stderr
    run("resume", "run", "--steps", 6000)
    client = mlflow.MlflowClient()
    [tracked] = client.search_runs([client.get_experiment_by_name("a3c").experiment_id])
    history = client.get_metric_history(tracked.info.run_id, "return_mean")
    assert_allclose(sorted({(point.step, point.value) for point in history}), sorted(set(curve())), rtol=1e-6)
    assert (tracked.info.status, tracked.data.params["env"]) == ("FINISHED", "CartPole-v1")


def records_of(log):
    """An offline run is a header and a LevelDB log: blocks of 32 kB, with a record in one part or more."""
    at, record = 7, b""
    while at + 7 <= len(log):
        if (left := -at % 32768) and left < 7:
            at += left
        _, length, kind = struct.unpack_from("<IHB", log, at)
        record, at = record + log[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # whole, or the last part
            yield record
            record = b""


def test_wandb_gets_every_line():
    from wandb.proto.wandb_internal_pb2 import Record

    assert "warning" not in run(*TRAIN, "--track", "wandb", "--close-timeout", 120).stderr
    [path] = Path("run/wandb").glob("offline-run-*/*.wandb")
    lines = []
    for data in records_of(path.read_bytes()):
        items = Record.FromString(data).history.item
        lines.append({item.key or item.nested_key[0]: json.loads(item.value_json) for item in items})
    sent = [(line["steps"], line["return_mean"]) for line in lines if "return_mean" in line]
    assert_allclose(sent, curve(), rtol=1e-6)


@pytest.mark.parametrize("store", ["http://127.0.0.1:{port}", "nonsense://"])
def test_a_run_finishes_whatever_becomes_of_its_tracker(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.format(port=free_port()))
    said = run(*TRAIN, "--track", "mlflow", "--close-timeout", 10).stderr
    assert "--track mlflow" in said and "metrics.jsonl is whole" in said and metrics()[-1]["steps"] >= 3000


def test_a_missing_client_is_named_at_the_start():
    script = "import sys; sys.modules['wandb'] = None; from a3c.launch.cli import main; sys.exit(main())"
    said = run("-c", script, *TRAIN, "--track", "wandb", program=[sys.executable], expect=2).stderr
    assert "[wandb]" in said and not Path("run").exists()
