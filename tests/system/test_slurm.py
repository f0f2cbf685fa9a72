"""Against a real Slurm of three nodes."""

import json
import re
import time
from pathlib import Path

import psutil
import pytest

from support.cluster import ADDRESSES, NODES, slurm_cluster
from support.commands import A3C, checkpoints, goes_on, metrics, run, status, steps, wait_until, workers

pytestmark = pytest.mark.system
FRAGILE = ("--env", "support.faulty:Fragile", "--algo", "impala", "--report-every", 0.2, "--workers", 1)


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as started:
        yield started


@pytest.fixture
def slurm(cluster):
    yield cluster
    print(*cluster.queue("--states=all"), sep="\n")
    cluster.empty_the_queue()
    for log in sorted(Path().glob("*/slurm/*.log")):
        print(
            f"--- {log}", *(line for line in log.read_text().splitlines() if " step " not in line), sep="\n"
        )


def submit(slurm, run_dir, *words):
    return re.findall(r"job (\d+)", slurm(A3C, "launch", "slurm", "--run-dir", run_dir, *words).stdout)


def slowly(condition, seconds=300):
    """For a condition that asks Slurm, which costs a process each time."""
    return wait_until(lambda: condition() or time.sleep(0.5), seconds)


def finishes(slurm, *run_dirs):
    Path("brake").unlink()
    slowly(lambda: not slurm.queue())
    assert [status(run_dir)["state"] for run_dir in run_dirs] == ["finished"] * len(run_dirs)


def starts(run_dir="run"):
    return json.loads(Path(run_dir, "run.json").read_text())["starts"]


def submissions(run_dir="run"):
    return [json.loads(line) for line in Path(run_dir, "slurm/jobs.jsonl").read_text().splitlines()]


class Watched:
    """Some runs' tasks, as the queue shows them."""

    def __init__(self, slurm, runs, tasks):
        self._slurm, self._runs, self.tasks = slurm, runs, tasks

    def read(self):
        found = {}
        for line in self._slurm("scontrol", "--oneliner", "show", "job").stdout.splitlines():
            job = dict(re.findall(r"(\w+)=(\S*)", line))
            name = f"{job['ArrayJobId']}_{job['ArrayTaskId']}" if "ArrayJobId" in job else job["JobId"]
            if name in self.tasks:
                found[name] = job
        return found

    def on(self, node):
        return {name for name, job in self.read().items() if job["NodeList"] == node}

    def restarts(self):
        return {name: int(job["Restarts"]) for name, job in self.read().items()}

    def all_at_work(self):
        slowly(lambda: [job["JobState"] for job in self.read().values()] == ["RUNNING"] * len(self.tasks))
        for run_dir in self._runs:
            wait_until(lambda run_dir=run_dir: len(workers(run_dir)) == 2)
            goes_on(run_dir)

    def outlast(self, concerned, event):
        """Exactly the tasks concerned run again, once each."""
        expected = {name: count + (name in concerned) for name, count in self.restarts().items()}
        event()
        slowly(lambda: all(self.restarts().get(name) == expected[name] for name in concerned))
        self.all_at_work()
        assert concerned and self.restarts() == expected


def test_ppo_and_sac_outlast_time_limits_preemption_and_a_lost_node(slurm):
    Path("brake").touch()
    flags = ("--hosts", 2, "--workers", 1, "--report-every", 0.5, "--checkpoint-every", 2)
    flags += ("--sbatch", "signal=B:USR1@45", "--sbatch", "time=30", "--sbatch", "job-name=the same")
    # Both get the brake's slow steps, and budgets that they cannot reach until it is off.
    ppo = submit(slurm, "ppo", *flags, "--env", "support.faulty:Fragile", "--batch", 256, "--steps", "80k")
    sac = ("--env", "support.faulty:BrakedPendulum", "--algo", "sac", "--steps", "8k", "--replay-ratio", 1)
    sac = submit(slurm, "sac", *flags, *sac, "--warm-up", 100)
    learners, last_tasks = {ppo[0], sac[0]}, {f"{ppo[1]}_2", f"{sac[1]}_2"}
    watched = Watched(slurm, ("ppo", "sac"), learners | last_tasks | {f"{ppo[1]}_1", f"{sac[1]}_1"})
    watched.all_at_work()

    def time_runs_out(tasks):
        """A limit at most a minute away. Slurm warns the job by its own clock."""
        restarts = watched.restarts()
        for task, job in watched.read().items():
            if task in tasks:
                minutes = int(job["RunTime"].split(":")[1]) + 1 + (int(job["RunTime"][-2:]) > 15)
                slurm("scontrol", "update", f"JobId={task}", f"TimeLimit={minutes}")
        waiting = set(tasks)
        while waiting:
            task = slowly(lambda: [t for t in waiting if watched.restarts().get(t, 0) > restarts[t]])[0]
            slurm("scontrol", "update", f"JobId={task}", "TimeLimit=30")
            waiting.remove(task)

    def preempt(node):
        slurm("srun", "--partition=urgent", f"--nodelist={node}", "--cpus-per-task=8", "true")

    concerned = {ppo[0], f"{sac[1]}_2"}
    watched.outlast(concerned, lambda: time_runs_out(concerned))
    concerned = {sac[0], f"{ppo[1]}_2"}
    watched.outlast(concerned, lambda: time_runs_out(concerned))
    for event in (preempt, slurm.power_off):
        spared = set(learners)
        while spared:
            node = watched.read()[spared.pop()]["NodeList"]
            spared -= watched.on(node)
            watched.outlast(watched.on(node), lambda event=event, node=node: event(node))
            if event == slurm.power_off:
                slurm.power_on(node)
    finishes(slurm, "ppo", "sac")
    for run_dir, score in (("ppo", 475), ("sac", -200)):
        assert len(submissions(run_dir)) == 2 and len(starts(run_dir)) >= 4
        # Only the lost nodes ended a learner without a save.
        assert Path(run_dir, "log.txt").read_text().count("The run stopped at step") >= 2
        assert len({start["host"] for start in starts(run_dir)}) > 1
        assert json.loads(run("eval", run_dir, "--episodes", 50, "--json").stdout)["return_mean"] >= score
    assert not list(Path().glob("*rescued*"))


def test_text_stays_text_and_a_requeued_run_keeps_its_workers_and_grows(slurm):
    Path("brake").touch()
    odd, text = """it's a "run" $HOME #1""", """it's "$HOME" `x` 5%j #1"""
    more = (
        "--env-arg",
        f"version={text}",
        "--sbatch",
        f"job-name={text}",
        "--setup",
        "set -euo pipefail; echo set up >> setups",
    )
    prefix = ("--worker-prefix", "env 'SITE=a $b' nice")
    learner, _ = submit(slurm, odd, *FRAGILE, "--steps", "60k", "--batch", 16, *more, *prefix)
    goes_on(odd)
    assert slurm.queue(columns="%C %j") in ([f"2 {text}", f"1 {text}"], [f"1 {text}", f"2 {text}"])
    before, pid = steps(odd), wait_until(lambda: workers(odd))[0]["pid"]
    assert psutil.Process(pid).environ()["SITE"] == "a $b" and psutil.Process(pid).nice() > 0

    slurm("scontrol", "requeue", learner)
    slurm(A3C, "launch", "slurm", "--add-to", odd, "--hosts", 2)
    wait_until(lambda: len(starts(odd)) == 2 and len(workers(odd)) == 3)
    assert pid in [worker["pid"] for worker in workers(odd)]
    finishes(slurm, odd)
    first, second = starts(odd)
    assert second["steps"] >= before > 0 and f"version={text!r}" in first["command"]
    assert metrics(odd)[-1]["steps"] >= 60_000 and Path("setups").read_text().count("set up") == 5


def test_only_the_missing_tasks_come_back_and_one_command_ends_everything(slurm):
    Path("brake").touch()
    words = (*FRAGILE, "--steps", "1G", "--batch", 16, "--hosts", 3, "--sbatch", "job-name=mine")
    learner, array = submit(slurm, "run", *words)
    wait_until(lambda: len(workers()) == 3)
    assert sorted(host["name"].partition("/")[2] for host in status()["hosts"]) == [
        f"{array}_{i}" for i in "123"
    ]
    assert f"job {learner}, running; worker tasks: 3 running" in slurm(A3C, "status", "run").stdout
    slurm("scontrol", "requeuehold", f"{learner},{array}_1")
    slurm("scancel", f"{array}_2")
    slowly(lambda: sorted(slurm.queue(columns="%T")) == ["PENDING", "PENDING", "RUNNING"])
    refused = slurm(A3C, "launch", "slurm", "--run-dir", "run", "--resume", *words, expect=2)
    assert f"queued as job {learner}" in refused.stderr

    slurm("scontrol", "release", learner)
    wait_until(lambda: len(starts()) == 2 and len(workers()) == 2)
    assert [each["array"] for each in submissions()] == ["", "1-3", "2"]
    goes_on()
    before = steps()
    assert "Stopped" in slurm(A3C, "stop", "run").stdout and not slurm.queue()
    assert status()["state"] == "stopped" and int(checkpoints()[-1].stem.partition("-")[2]) >= before


def test_ranks_on_two_nodes_meet_without_names_or_exported_variables(slurm):
    Path("brake").touch()
    words = (
        "--steps",
        "10k",
        "--batch",
        32,
        "--envs-per-worker",
        2,
        "--learners",
        2,
        "--checkpoint-every",
        "1h",
    )
    site = ("--sbatch", "export=NONE", "--setup", f"export PYTHONPATH={Path(__file__).parents[1]}")
    learner, _ = submit(slurm, "run", *FRAGILE, *words, *site, "--learner-sbatch", "nodes=2")
    goes_on()
    # The manual's list: the workers' port on every interface, and the ranks' own only where they meet.
    port = status()["address"].rpartition(":")[2]
    for node in NODES:
        listing = run("ss", "-Hltnp", program=slurm.machines.on(node)).stdout.splitlines()
        ours = [line.split()[3].rpartition(":") for line in listing if "python" in line]
        assert {host for host, _, own in ours if own != port} <= {ADDRESSES[node]}, listing
    slurm("scancel", "--batch", "--signal=USR1", learner)
    wait_until(lambda: len(starts()) == 2)
    goes_on()
    before = wait_until(lambda: steps() > starts()[1]["steps"] and steps())
    slurm("scontrol", "requeue", learner)
    wait_until(lambda: len(starts()) == 3)
    finishes(slurm, "run")
    assert starts()[1]["steps"] > 0 and starts()[2]["steps"] >= before


def test_a_sweep_submits_only_the_runs_that_are_neither_finished_nor_queued(slurm):
    words = [
        A3C,
        "sweep",
        "--slurm",
        *FRAGILE,
        "--steps",
        2000,
        "--grid",
        "lr=1e-3,1e-2",
        "--run-dir",
        "runs",
    ]
    Path("brake").touch()
    assert slurm(*words, "--seeds", 1).stdout.count("submitted") == 2
    assert slurm(*words, "--seeds", 1).stdout.count("submitted") == 0
    finishes(slurm, "runs/lr=0.001/seed-1", "runs/lr=0.01/seed-1")
    Path("brake").touch()
    assert slurm(*words, "--seeds", 2).stdout.count("submitted") == 2
    finishes(slurm, "runs/lr=0.001/seed-2", "runs/lr=0.01/seed-2")
    assert len(starts("runs/lr=0.01/seed-1")) == 1
