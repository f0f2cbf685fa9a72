"""What a learner's job does besides running the learner.

Stored scripts call `python -m a3c.launch.clusters.slurm_hooks NAME RUN_DIR`, so that must keep working.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

from a3c.errors import RunFailed, UsageError
from a3c.launch.clusters.slurm_jobs import SlurmJobs
from a3c.launch.runs.run_directory import RunDirectory

RETRY_SECONDS = 60


def wait_for_directory(run_dir: Path) -> None:
    """Slurm requeues a job as soon as it loses touch with its node, where the learner may still be live."""
    directory = RunDirectory(run_dir)
    if directory.is_live:
        print(f"Waiting for the run that is still live in {run_dir} to end", flush=True)
    while directory.is_live:
        time.sleep(1)


def bring_back_workers(run_dir: Path) -> None:
    """After a wait in the queue it looks twice, since a worker may be giving up at that very moment."""
    looks = 2 if int(os.environ.get("SLURM_RESTART_COUNT", 0)) else 1
    while True:
        try:
            for job in SlurmJobs(run_dir).bring_back_workers():
                print(
                    f"Submitted job {job.id} for the workers that had left the queue: {job.array}", flush=True
                )
            looks -= 1
        except RunFailed as error:
            print(f"warning: {error}; trying again in {RETRY_SECONDS} s", file=sys.stderr)
        if not looks:
            return
        time.sleep(RETRY_SECONDS)


def cancel_workers(run_dir: Path) -> None:
    has_finished = False
    with contextlib.suppress(UsageError):
        has_finished = RunDirectory(run_dir).read_status()["state"] == "finished"
    jobs = SlurmJobs(run_dir)
    # The running workers of a finished run have been told, and are closing their envs.
    jobs.cancel((each for each in jobs.queued() if each.is_worker), only_pending=has_finished)


if __name__ == "__main__":
    hooks = {"wait": wait_for_directory, "bring-back": bring_back_workers, "cancel": cancel_workers}
    try:
        hooks[sys.argv[1]](Path(sys.argv[2]))
    except (RunFailed, UsageError) as error:
        sys.exit(f"a3c: {error}")
