"""Tracking jobs, against stand-ins for Slurm's commands. A second real cluster would need a database."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from a3c.launch.cli import main
from support.commands import run

STORED = Path(__file__).parents[1] / "stored/cluster-1"
LAUNCH = ["launch", "slurm", "--env", "CartPole-v1", "--run-dir", "run"]
STAND_IN = """#!/bin/bash
cd {home}
name=$(basename "$0") cluster=${{HERE:-cpu}}
for word; do case $word in --clusters=*) cluster=${{word#*=}};; esac; done
[ -e broken ] && echo "Socket timed out" >&2 && exit 1
case $name in
    scontrol) echo "ClusterName             = $cluster";;
    squeue) echo "CLUSTER: $cluster"; [ -z "$SQUEUE_STATES" ] && cat "queue-$cluster";;
    sbatch) echo "$name $*$SLURM_MEM_PER_NODE" >> calls; echo "$(wc -l < calls)$(cat lands-on)";;
    scancel) echo "$name $*" >> calls; : > "queue-$cluster";;
esac
exit 0
"""


@pytest.fixture(autouse=True)
def stand_ins(in_own_folder, monkeypatch):
    for name in ("sbatch", "squeue", "scancel", "scontrol"):
        Path(name).write_text(STAND_IN.format(home=Path.cwd()))
        Path(name).chmod(0o755)
    for name in ("calls", "lands-on", "queue-cpu", "queue-gpu"):
        Path(name).touch()
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")


def calls():
    return Path("calls").read_text().splitlines()


def restore():
    shutil.copytree(STORED, "run")
    listed = Path("run/slurm/jobs.jsonl")
    listed.write_text(listed.read_text().replace("/runs/big", str(Path("run").resolve())))


def queue(cluster, *rows, folder=None):
    folder = folder or Path("run/slurm").resolve()
    Path(f"queue-{cluster}").write_text("".join(f"{row}|{folder} {folder}/x.sbatch\n" for row in rows))


IN_THE_LEARNERS_JOB = {"HERE": "gpu", "SLURM_JOB_ID": "40", "SLURM_MEM_PER_NODE": "64000"}
HOOKS = [sys.executable, "-m", "a3c.launch.clusters.slurm_hooks"]


def hook(name):
    run(name, "run", program=HOOKS, env=os.environ | IN_THE_LEARNERS_JOB)


def test_workers_follow_the_learner_to_the_cluster_that_took_it():
    Path("lands-on").write_text(";gpu")
    assert main([*LAUNCH, "--sbatch", "clusters=cpu,gpu", "--hosts", "3"]) == 0
    assert calls()[1] == "sbatch --parsable --clusters=gpu --dependency=after:1 --array=1-3 workers.sbatch"


def test_workers_on_another_cluster_do_not_wait_for_a_job_that_is_unknown_there():
    assert main([*LAUNCH, "--learner-sbatch", "-M gpu"]) == 0
    queue("cpu", "2|1|PENDING")
    hook("bring-back")
    assert calls()[1:] == ["sbatch --parsable --array=1-1 workers.sbatch"]


def test_a_stored_list_gets_back_only_its_missing_tasks():
    restore()
    queue("cpu", "41|1|PENDING", "52|2|RUNNING")
    queue("gpu", "40|N/A|RUNNING", "41|2|COMPLETING")
    hook("bring-back")
    assert calls() == [
        "sbatch --parsable --clusters=cpu --array=3,4%3 workers.sbatch",
        "sbatch --parsable --clusters=gpu --array=1 workers.sbatch",
    ]


def test_a_controller_that_does_not_answer_is_not_taken_for_an_empty_queue(start):
    restore()
    Path("broken").touch()
    start("bring-back", "run", program=HOOKS).says("Socket timed out; trying again")
    assert not calls()


def test_the_learners_end_cancels_the_workers_on_every_cluster():
    restore()
    queue("cpu", "41|1|PENDING")
    queue("gpu", "40|N/A|RUNNING", "41|2|RUNNING")
    hook("cancel")
    assert sorted(calls()) == ["scancel --quiet --clusters=cpu 41", "scancel --quiet 41"]


def test_stop_leaves_alone_a_job_that_has_since_got_the_same_id(capsys):
    restore()
    queue("cpu", "41|1|RUNNING", folder="/thesis")
    assert main(["stop", "run"]) == 0 and "no Slurm jobs" in capsys.readouterr().out and not calls()


def test_a_new_launch_cancels_what_is_left_or_on_its_way_back():
    assert main(LAUNCH) == 0
    queue("cpu", "1|N/A|COMPLETING", "2|1|RUNNING")
    assert main(LAUNCH) == 0 and calls()[2:4] == ["scancel --quiet 1", "scancel --quiet 2"]


def test_a_copy_of_a_run_has_no_say_over_the_originals_jobs(capsys):
    assert main(LAUNCH) == 0
    queue("cpu", "1|N/A|RUNNING", "2|1|RUNNING")
    shutil.copytree("run", "copy")
    Path("copy/config.toml").touch()
    assert main(["stop", "copy"]) == 0 and main(["launch", "slurm", "--add-to", "copy"]) == 2
    assert "was copied or moved" in capsys.readouterr().err and len(calls()) == 2


def test_status_shows_the_queue_and_a_resume_can_turn_a_setting_off(capsys):
    assert main(["train", *LAUNCH[2:], "--serial", "--steps", "100", "--target-return", "900"]) == 0
    assert main([*LAUNCH, "--resume", "--no-serial", "--target-return", "off"]) == 0
    assert "--target-return none" in Path("run/slurm/learner.sbatch").read_text()
    queue("cpu", "1|N/A|PENDING")
    capsys.readouterr()
    assert main(["status", "run"]) == 0
    said = capsys.readouterr().out
    assert said.startswith("state: submitted") and "episodes" in said
    assert "learner: job 1, pending; worker tasks: none in the queue; logs in" in said


@pytest.mark.parametrize(
    ("time", "warns"), [("2", True), ("1:30", True), ("00:02:00", True), ("0", False), ("1:00:00", False)]
)
def test_a_time_limit_within_the_notice_gets_a_warning(time, warns, capsys):
    assert main([*LAUNCH, "--sbatch", f"time={time}"]) == 0
    assert ("requeues itself at once" in capsys.readouterr().err) == warns


def test_a_run_from_before_jobs_were_listed_takes_more_workers_and_is_not_called_stopped(capsys):
    Path("run/slurm").mkdir(parents=True)
    Path("run/slurm/workers.sbatch").touch()
    Path("run/slurm/learner.sbatch").touch()
    assert main(["launch", "slurm", "--add-to", "run", "--hosts", "2", "--sbatch", "-p cheap"]) == 0
    assert calls() == ["sbatch --parsable -p cheap --array=1-2 workers.sbatch"]
    assert main(["stop", "run"]) == 1 and "did not list its jobs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--run-dir", "50%"], "misread the '%'"),
        (["--run-dir", "two\nlines"], "misread the '\\n'"),
        (["--sbatch", "job-name=a\nrm -r x"], "is not an sbatch option"),
        (["--sbatch", "array=1-4"], "several learners"),
        (["--worker-sbatch", "array=many"], "not a list of tasks"),
        (["--worker-prefix", "module load x &&"], "give other commands to --setup"),
        (["--setup", 'echo "oops'], "--setup: bash: line 1: unexpected EOF"),
        (["--worker-prefix", "exec 'sim.sif"], "No closing quotation"),
    ],
)
def test_what_a_script_could_not_hold_is_refused_by_name(words, cause, capsys):
    assert main([*LAUNCH, *words]) == 2 and cause in capsys.readouterr().err and not calls()
