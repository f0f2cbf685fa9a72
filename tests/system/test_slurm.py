"""Against a real one-node Slurm."""

import json
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.commands import (
    A3C,
    Command,
    checkpoints,
    goes_on,
    metrics,
    run,
    status,
    steps,
    wait_until,
    workers,
)

pytestmark = pytest.mark.system

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=main Nodes=ALL Default=YES State=UP
"""
ENV = ("--env", "support.faulty:Fragile", "--algo", "impala", "--report-every", 0.2)


@pytest.fixture(scope="module")
def slurm(namespace):
    """Runs a command on the cluster's login node."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(host=socket.gethostname().partition(".")[0], home=home)
        )
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (home / "key").write_bytes(os.urandom(64))
        variables = {"SLURM_CONF": f"{home}/slurm.conf"}

        def call(*words, **options):
            return run(*words, program=namespace, env=os.environ | variables, **options).stdout

        files = [
            f"--{flag}={home}/{file}"
            for flag, file in (
                ("socket", "munge"),
                ("key-file", "key"),
                ("pid-file", "pid"),
                ("seed-file", "seed"),
            )
        ]
        daemons = [Command(["munged", "-F", "--force", *files], home / "munged.txt", program=namespace)]
        try:
            wait_until((home / "munge").exists)
            daemons += [
                Command([own, "-D"], home / f"{own}.txt", variables, namespace)
                for own in ("slurmctld", "slurmd")
            ]
            wait_until(
                lambda: (
                    "idle"
                    in subprocess.run(
                        [*namespace, "sinfo"], env=os.environ | variables, capture_output=True, text=True
                    ).stdout
                )
            )
            yield call
            call("scancel", "--user=root")
            wait_until(lambda: not call("squeue", "--noheader"))
        finally:
            for daemon in daemons:
                daemon.kill()
                print(daemon.output[-3000:])


def submit(slurm, run_dir, *words):
    return re.findall(
        r"job (\d+)", slurm(A3C, "launch", "slurm", *ENV, "--workers", 1, "--run-dir", run_dir, *words)
    )


def requeued(slurm, job):
    """Slurm holds a requeued job back for two minutes, unless it is told otherwise."""
    wait_until(lambda: "PENDING" in slurm("squeue", "--noheader", "--format=%T", f"--jobs={job}"))
    slurm(
        "scontrol", "update", f"JobId={job}", "StartTime=now+3"
    )  # in the same second, its credential is refused


def finishes(slurm, *run_dirs):
    Path("brake").unlink()
    wait_until(lambda: not slurm("squeue", "--noheader"), 300)
    assert [status(run_dir)["state"] for run_dir in run_dirs] == ["finished"] * len(run_dirs)


def test_two_jobs_share_the_node_and_one_is_requeued_in_mid_run_and_grows(slurm):
    Path("brake").touch()
    odd, text = """it's a "run" #1""", """it's "$HOME" `x` #1"""
    more = ("--env-arg", f"version={text}", "--sbatch", f"comment={text}", "--setup", "echo set up >> setups")
    learner, _ = submit(slurm, odd, "--steps", "60k", "--batch", 16, *more)
    submit(slurm, "other", "--steps", "40k", "--batch", 16, "--hosts", 2)
    goes_on(odd)
    wait_until(lambda: len(workers("other")) == 2)
    assert f"Comment={text}" in slurm("scontrol", "show", "job", learner) and len(workers(odd)) == 1
    before, pid = steps(odd), workers(odd)[0]["pid"]

    slurm("scontrol", "requeue", learner)
    requeued(slurm, learner)
    slurm(A3C, "launch", "slurm", "--add-to", odd, "--hosts", 2)
    wait_until(lambda: len(workers(odd)) == 3)
    assert pid in [worker["pid"] for worker in workers(odd)]
    finishes(slurm, odd, "other")
    first, second = json.loads(Path(odd, "run.json").read_text())["starts"]
    assert second["steps"] >= before > 0 and f"version={text!r}" in first["command"]
    assert metrics(odd)[-1]["steps"] >= 60_000 and Path("setups").read_text().count("set up") == 5


def test_the_warning_before_the_time_limit_saves_and_requeues_two_ranks(slurm):
    Path("brake").touch()
    learner, _ = submit(
        slurm, "run", "--steps", "10k", "--batch", 32, "--envs-per-worker", 2, "--learners", 2
    )
    goes_on()
    slurm("scancel", "--batch", "--signal=USR1", learner)
    requeued(slurm, learner)
    assert checkpoints() and status()["state"] == "stopped"
    finishes(slurm, "run")
    assert "Resuming from step" in Path("run/slurm/learner.log").read_text()


def test_a_replay_outlasts_a_requeue(slurm):
    flags = ("--env", "support.tasks:Reach", "--algo", "sac", "--steps", "1G", "--report-every", 0.2)
    said = slurm(A3C, "launch", "slurm", *flags, "--workers", 1, "--run-dir", "run")
    learner, hosts = re.findall(r"job (\d+)", said)
    goes_on()
    wait_until(lambda: (status()["metrics"]["return_mean"] or 0) > 0.7)
    slurm("scontrol", "requeue", learner)
    requeued(slurm, learner)
    before = steps()
    wait_until(lambda: steps() > before + 1000)
    last = status()["metrics"]
    assert last["replay_steps"] == last["steps"] and last["return_mean"] > 0.7
    slurm("scancel", learner, hosts)
    wait_until(lambda: not slurm("squeue", "--noheader"))
