"""`a3c stop`: has a run save and end, from any machine that sees its directory, and then ends its jobs."""

import shlex
import time
from pathlib import Path

from a3c.errors import RunFailed, UsageError
from a3c.launch.clusters.slurm_jobs import SlurmJobs
from a3c.launch.runs.run_directory import RunDirectory

QUEUE_POLL_SECONDS = 2  # a site's controller serves everyone, so ask it seldom


def stop(run_dir: Path) -> None:
    directory, jobs = RunDirectory(run_dir), SlurmJobs(run_dir)
    if not (directory.is_live or directory.holds_a_run or jobs.submitted()):
        raise UsageError(f"{directory.path} is not a run directory")
    was_live = directory.is_live
    if was_live:
        print("Waiting for the run to save and end", flush=True)
        _end_learner(directory)
    if queued := jobs.queued():
        print(f"Cancelling job {', '.join(dict.fromkeys(each.job.id for each in queued))}", flush=True)
    elif directory.is_live:
        raise RunFailed("the run does not answer: it is suspended, or its a3c is older. Send it SIGTERM")
    elif not (was_live or jobs.are_unlisted):
        print("The run is not live, and has no Slurm jobs in the queue")
        return
    while queued:
        jobs.cancel(queued)
        time.sleep(QUEUE_POLL_SECONDS)
        queued = jobs.queued()
    if jobs.are_unlisted:
        raise RunFailed(
            "an older a3c launched this run, and did not list its jobs: scancel any that are left"
        )
    saved = directory.archive.newest_first()
    print(f"Stopped. The latest checkpoint is {shlex.quote(str(saved[0]))}" if saved else "Stopped")


def _end_learner(directory: RunDirectory) -> None:
    """Gives up on a run that holds its lock, but shows no sign of life."""
    ownership, sign, heard_at = directory.ownership, None, time.monotonic()
    while directory.is_live and time.monotonic() - heard_at < ownership.dead_after_seconds:
        try:
            ownership.ask_to_stop()  # each time, since a learner that has just started drops the request
        except OSError as error:
            raise UsageError(f"cannot write to {directory.path}: {error.strerror}") from error
        time.sleep(0.2)
        if (newer := ownership.read_sign()) != sign:
            sign, heard_at = newer, time.monotonic()
    ownership.withdraw_request()
