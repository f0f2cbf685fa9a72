"""Every algorithm and kind of network on a real GPU."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from a3c.learner.distributed.group import Group
from support.commands import A3C, free_port, metrics, run
from support.updates import first_updates

pytestmark = pytest.mark.gpu
ON_POLICY, REPLAY = ("ppo", "impala", "a2c", "trpo", "acktr"), ("sac", "td3", "ddpg", "dqn")
NETWORKS = {
    "mlp": {"backend": "torch"},
    "cnn": {},
    "recurrent": {"recurrent": "lstm", "recurrent_size": 16},
    "own": {"model": "support.models:plain"},
    "own-lstm": {"model": "support.models:WithLstm"},
}
CASES = [
    *((algo, network) for algo in (*ON_POLICY, *REPLAY) for network in ("mlp", "own")),
    *((algo, "cnn") for algo in (*ON_POLICY, *REPLAY) if algo != "acktr"),
    *((algo, "recurrent") for algo in ("ppo", "impala", "a2c")),
    *((algo, "own-lstm") for algo in ("ppo", "sac")),
]
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
# Together these leave the GPU no kernel to run, as with a card that is older than torch's build.
NO_KERNELS = {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1"}
TINY = ("--env", "support.tasks:Task", "--workers", 1, "--steps", 2000, "--run-dir", "run")


def task_for(algo, network):
    is_continuous = algo in ("sac", "td3", "ddpg")
    if network == "cnn":
        return "support.tasks:ImageAndLevers" if is_continuous else "support.tasks:ImageAndVector"
    if network == "recurrent":
        return "support.tasks:Recall"
    return "support.tasks:Reach" if is_continuous else "support.tasks:Task"


def recorded_device():
    return json.loads(Path("run/run.json").read_text())["starts"][-1]["device"]


@pytest.mark.parametrize(("algo", "network"), CASES)
def test_an_update_equals_the_cpus(algo, network, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    # With a large epsilon, the optimiser does not turn the rounding of a tiny gradient into a whole step.
    settings = {"algo": algo, "envs_per_worker": 8, "sync": True, "epsilon": 1e-2} | NETWORKS[network]
    if algo in REPLAY:
        settings["extra_settings"] = {"warm_up": 64, "replay_size": 1000}
    (_, on_cpu), (model, on_gpu) = first_updates(task_for(algo, network), ("cpu", "cuda"), **settings)
    assert model.policy.network.device.startswith("cuda")
    assert np.linalg.norm(on_gpu.delta - on_cpu.delta) < 0.01 * np.linalg.norm(on_cpu.delta)


@pytest.mark.parametrize(("algo", "network"), CASES)
def test_it_learns_and_its_checkpoint_opens_without_a_gpu(start, algo, network):
    if algo in REPLAY:
        settings = {
            "steps": 1500,
            "warm_up": 100,
            "minibatch": 32,
            "gamma": 0.5,
            "replay_ratio": 0.5,
            "lr": 1e-3,
        }
    else:
        settings = {"steps": "1M", "target_return": 0.9, "envs_per_worker": 8, "rollout": 8, "batch": 128}
        settings |= {"lr": 2e-3}
    flags = [word for name, value in (settings | NETWORKS[network]).items() for word in (f"--{name}", value)]
    common = ("--env", task_for(algo, network), "--algo", algo, "--workers", 2, "--run-dir", "run")
    trained = start("train", *common, *flags, "--device", "cuda", "--seed", 0)
    assert trained.wait() == 0 and "computes on cuda" in trained.output
    assert "UserWarning" not in trained.output
    assert recorded_device().startswith("cuda")
    scored = start("eval", "run", "--episodes", 30, "--json", env=NO_GPU)
    assert scored.wait() == 0 and json.loads(scored.output)["return_mean"] > 0.8


def test_a_run_goes_on_from_the_gpu_to_the_cpu_and_back(start):
    assert start("train", *TINY, "--backend", "torch").wait() == 0
    assert recorded_device().startswith("cuda")
    assert start("resume", "run", "--steps", 4000, env=NO_GPU).wait() == 0
    assert recorded_device() == "cpu"
    assert start("resume", "run", "--steps", 6000).wait() == 0
    assert recorded_device().startswith("cuda") and metrics()[-1]["steps"] >= 6000


def test_a3c_leaves_the_gpu_alone():
    run("train", *TINY, "--backend", "torch", "--algo", "a3c")
    assert recorded_device() == "cpu"


@pytest.mark.parametrize(
    ("model", "variables", "cause"),
    [("plain", NO_KERNELS, "cannot compute on it"), ("CpuOnly", {}, "the model cannot run on the GPU")],
)
def test_what_cannot_run_on_the_gpu_is_refused_or_stays_on_the_cpu(start, model, variables, cause):
    words = ("train", *TINY, "--model", f"support.models:{model}")
    refused = start(*words, "--device", "cuda", env=variables)
    assert refused.wait() == 2 and cause in refused.output and "Traceback" not in refused.output
    fell_back = start(*words, env=variables)
    assert fell_back.wait() == 0 and cause in fell_back.output and recorded_device() == "cpu"


def two_learners(start, device):
    """Both on the first GPU."""
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    words = ("learner", "--env", "CartPole-v1", "--algo", "impala", "--backend", "torch", "--device", device)
    words += ("--listen", "127.0.0.1:0", "--workers", 2, "--steps", "3M", "--target-return", 200)
    return start(
        *(f"--master-port={free_port()}", "--no-python", A3C, *words, "--run-dir", "run"),
        program=torchrun,
        env={"CUDA_VISIBLE_DEVICES": "0"},
    )


def test_two_learners_can_share_a_gpu(start):
    assert two_learners(start, "auto").wait() == 0
    assert recorded_device().startswith("cuda") and metrics()[-1]["return_mean"] >= 200


def test_nccl_with_too_few_gpus_is_refused(start):
    learners = two_learners(start, "cuda")
    assert learners.wait() != 0 and "needs a GPU for each learner" in learners.output


def test_vectors_pass_through_nccl(monkeypatch):
    for name, value in {
        "RANK": 0,
        "WORLD_SIZE": 1,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
    }.items():
        monkeypatch.setenv(name, str(value))
    group, vector = Group("cuda"), np.arange(5, dtype=np.float32)
    try:
        assert group.broadcast(vector).tolist() == group.sum_on_first(vector).tolist() == vector.tolist()
    finally:
        torch.distributed.destroy_process_group()
