"""Where the learner computes, as far as a machine without a GPU can show it. The rest is in tests/gpu."""

import json
from pathlib import Path

import pytest
import torch
from gymnasium import spaces

from a3c.networks import devices
from a3c.networks.actor_critic import sample_inputs
from a3c.policies.network_policy import NetworkPolicy
from support.commands import run
from support.tasks import Everything, box


@pytest.mark.parametrize(
    ("observed", "settings"),
    [
        (Everything.observation_space, {"recurrent": "lstm"}),
        (box(16, 16, 3), {"network": "resnet", "recurrent": "gru"}),
        (box(3), {"model": "support.models:WithLstm"}),
    ],
)
def test_no_tensor_of_a_moved_network_is_left_behind(observed, settings):
    """The meta device computes nothing, but like a GPU it refuses a tensor from the CPU."""
    module, meta = NetworkPolicy.for_spaces(observed, box(2), **settings).network.module, torch.device("meta")
    devices.move(module, meta)
    inputs = sample_inputs(module.leaves, meta)
    inputs |= {
        leaf.name: torch.empty(2, *leaf.shape, device=meta) for leaf in module.leaves if leaf.kind == "image"
    }
    assert {result.device for result in module(inputs)} == {meta}


def test_a_users_lstm_goes_into_training_mode_without_its_dropout():
    module = NetworkPolicy.for_spaces(
        box(3), spaces.Discrete(2), model="support.models:WithLstm"
    ).network.module
    inputs = sample_inputs(module.leaves, torch.device("cpu"))
    before = module(inputs)[0]
    devices.move(module, torch.device("cpu"))
    assert module.body.lstm.training and torch.equal(module(inputs)[0], before)


@pytest.mark.long
def test_without_a_gpu_cuda_is_refused_and_auto_records_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    words = (
        "train",
        "--env",
        "CartPole-v1",
        "--backend",
        "torch",
        "--serial",
        "--steps",
        10,
        "--run-dir",
        "run",
    )
    assert "torch finds no GPU" in run(*words, "--device", "cuda", expect=2).stderr
    run(*words)
    assert json.loads(Path("run/run.json").read_text())["starts"][0]["device"] == "cpu"
    assert "The learner computes on cpu" in Path("run/log.txt").read_text()
