"""What a release stored opens whole, and acts the same, in every later one. See tools/store_runs.py."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_equal

import a3c
from a3c.launch.cli import main
from a3c.storage.checkpoint import Checkpoint
from support.behaviour import behaviour, play
from support.commands import checkpoints, metrics

STORED = sorted((Path(__file__).parents[1] / "stored").glob("format-*/*"))


@pytest.fixture(params=STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def recorded(request):
    """Copies a stored run to ./run, and gives the actions that its release chose."""
    shutil.copytree(request.param, "run")
    return json.loads(Path("run/behaviour.json").read_text())


def settings():
    return tomllib.loads(Path("run/config.toml").read_text())


class OnnxAgent:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.inputs = {given.name: given for given in self.session.get_inputs()}

    def reset(self):
        self.memory = {}
        if state := self.inputs.get("recurrent_state"):
            self.memory = {state.name: np.zeros((1, state.shape[1]), np.float32)}

    def act(self, observation):
        named = observation if isinstance(observation, dict) else {"observation": observation}
        feed = {name: np.array([x], bool if name == "action_mask" else None) for name, x in named.items()}
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, feed | self.memory), strict=True))
        self.memory = {name: outputs.pop(f"next_{name}") for name in self.memory}
        actions = {name.removeprefix("action."): batch[0] for name, batch in outputs.items()}
        return actions.get("action", actions)


def test_it_acts_as_it_did(recorded):
    found = behaviour("run")
    for mode, actions in recorded.items():
        assert len(np.unique(actions, axis=0)) > 1
        assert_allclose(found[mode], actions, atol=1e-4)


@pytest.mark.long
def test_its_export_acts_as_it_did(recorded):
    assert main(["export", "run", "-o", "policy.onnx"]) == 0
    assert_allclose(play("run", OnnxAgent("policy.onnx")), recorded["greedy"], atol=1e-4)


def test_its_config_starts_a_new_run_without_warnings(recorded, capsys):
    steps = "1100" if settings().get("stages") else "1"  # fewer would rightly be warned of
    assert (
        main(["train", "--config", "run/config.toml", "--steps", steps, "--serial", "--run-dir", "new"]) == 0
    )
    assert capsys.readouterr().err == ""
    kept = {name: value for name, value in settings().items() if name not in ("steps", "serial")}
    assert kept.items() <= tomllib.loads(Path("new/config.toml").read_text()).items()


def test_it_resumes_whole_with_its_settings_and_its_score(recorded):
    path, last, began_with = checkpoints()[-1], metrics()[-1], settings()
    tensors = safetensors.numpy.load_file(path)
    a3c.resume("run")  # it has no steps left, so it saves exactly what it loaded
    assert_equal(safetensors.numpy.load_file(path), tensors)
    assert began_with.items() <= settings().items()

    finished = a3c.resume("run", steps=last["steps"] + 1000)
    assert finished.metrics["steps"] >= last["steps"] + 1000 and finished.metrics["updates"] > last["updates"]
    assert finished.metrics["return_mean"] > 0.7 * last["return_mean"] > 0
    if "replay_steps" in last:  # the ring is full, and a fresh one would hold only the new steps
        assert finished.metrics["replay_steps"] > 0.95 * last["replay_steps"] > 1500
    log = Path("run/log.txt").read_text()
    assert [line for line in log.splitlines() if "warning" in line and "entropy collapse" not in line] == []


def test_a_stored_batch_is_learned_from_after_a_resume():
    saved = Checkpoint.load(stored := STORED[0].parents[1] / "with-batch-format-3.safetensors")
    assert saved.batch.steps == saved.counters.steps > 0 == saved.counters.version
    saved.batch.check(saved.spaces, saved.config.rollout, 0)
    Path("run/checkpoints").mkdir(parents=True)
    shutil.copy(stored, f"run/checkpoints/step-{saved.counters.steps:015d}.safetensors")
    finished = a3c.resume("run", steps=saved.counters.steps + 1)
    assert Checkpoint.load(checkpoints()[-1]).statistics[0, 0] == finished.metrics["steps"]
