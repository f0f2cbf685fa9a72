"""What a release stored of several agents opens whole, and acts the same. See tools/store_runs.py."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_equal

import a3c
from support.behaviour import behaviour
from support.commands import checkpoints, metrics

STORED = Path(__file__).parents[1] / "stored/agents-format-6"


@pytest.mark.parametrize(
    ("name", "score"), [("two-policies", "policy/caller/return_mean"), ("self-play", "rating")]
)
def test_it_acts_as_it_did_and_resumes_whole(name, score):
    shutil.copytree(STORED / name, "run")
    found = behaviour("run")
    for mode, actions in json.loads(Path("run/behaviour.json").read_text()).items():
        assert len(set(actions)) > 1
        assert_allclose(found[mode], actions, atol=1e-4)

    path, last = checkpoints()[-1], metrics()[-1]
    tensors = safetensors.numpy.load_file(path)
    a3c.resume("run")  # it has no steps left, so it saves exactly what it loaded
    assert_equal(safetensors.numpy.load_file(path), tensors)
    line = a3c.resume("run", steps=last["steps"] + 1000).metrics
    assert line["updates"] > last["updates"] and line[score] > 0.5 * last[score] > 0
