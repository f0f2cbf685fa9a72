"""Against real Ray clusters, on the loopback interface of a namespace."""

import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from support.commands import A3C, checkpoints, goes_on, metrics, run, status, wait_until, workers

pytestmark = pytest.mark.system
RAY = str(Path(A3C).with_name("ray"))
QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
LAUNCH = (A3C, "launch", "ray", "--algo", "impala", "--report-every", 0.2, "--run-dir", "run")


def test_a_local_cluster_is_the_default_and_ctrl_c_saves(start, namespace):
    launcher = start(*LAUNCH, "--env", "CartPole-v1", "--steps", "1G", program=namespace)
    goes_on()
    assert Path("run/address").read_text().startswith("127.0.0.1:")
    os.killpg(launcher.pid, signal.SIGINT)
    assert launcher.wait() == 130 and checkpoints()
    launcher.leaves_nothing()


@pytest.mark.parametrize("ranks", [1, 2])
def test_two_nodes_train_through_the_loss_of_one_and_of_the_learner(start, namespace, ranks):
    def node(*words):
        flags = ("--block", "--num-cpus=1", "--disable-usage-stats", "--object-store-memory=100000000")
        command = start(RAY, "start", *flags, *words, program=namespace, env=QUIET)
        command.says("Ray runtime started")
        return command

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # short, because it holds sockets
        node(
            "--head",
            "--node-ip-address=127.0.0.2",
            "--port=6390",
            "--include-dashboard=false",
            f"--temp-dir={home}",
        )
        second = node("--address=127.0.0.2:6390", "--node-ip-address=127.0.0.3")
        Path("brake").touch()
        words = (
            "--env",
            "support.faulty:Fragile",
            "--preset",
            "cartpole",
            "--envs-per-worker",
            4,
            "--batch",
            64,
        )
        words += ("--steps", "3M", "--target-return", 475, "--checkpoint-every", 1, "--learners", ranks)
        launcher = start(*LAUNCH, *words, "--address", "127.0.0.2:6390", program=namespace, env=QUIET)
        wait_until(lambda: len(workers()) == 2 and checkpoints())

        second.kill()
        launcher.says("a worker was lost")
        resumes = launcher.output.count("Resuming from step")
        goes_on()
        os.kill(status()["pid"], signal.SIGKILL)
        launcher.says("Resuming from step", times=resumes + 1)
        Path("brake").unlink()
        assert launcher.wait(400) == 0 and metrics()[-1]["return_mean"] >= 475


def test_a_replay_algorithm_trains(start, namespace):
    flags = ("--env", "support.tasks:Reach", "--algo", "sac", "--steps", "1M", "--target-return", 0.7)
    launcher = start(A3C, "launch", "ray", *flags, "--run-dir", "run", program=namespace, env=QUIET)
    assert launcher.wait(400) == 0
    last = metrics()[-1]
    assert last["return_mean"] >= 0.7 and last["replay_steps"] == last["steps"]


def test_a_sites_setup_and_prefix_apply_no_gpu_is_in_sight_and_stop_ends_it_all(start, namespace):
    site = ("--setup", "export SITE='a $b'", "--worker-prefix", "nice -n 19")
    # Ray counts this GPU, and with the second variable it leaves it in sight of actors that reserve none.
    gpus = {"CUDA_VISIBLE_DEVICES": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
    launcher = start(*LAUNCH, "--env", "CartPole-v1", "--steps", "1G", *site, program=namespace, env=gpus)
    goes_on()
    learner, worker = psutil.Process(status()["pid"]), psutil.Process(wait_until(workers)[0]["pid"])
    for process in (learner, worker):
        assert (process.environ()["SITE"], process.environ()["CUDA_VISIBLE_DEVICES"]) == ("a $b", "")
    assert worker.nice() == 19 > learner.nice()
    run("stop", "run")
    assert launcher.wait() == 0 and checkpoints() and status()["state"] == "stopped"
    launcher.leaves_nothing()
