"""`a3c launch slurm`: writes a run's scripts and submits them."""

import contextlib
import json
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from a3c.errors import RunFailed, UsageError
from a3c.launch.clusters.deployment import Deployment, Site
from a3c.launch.clusters.sbatch_options import array_tasks, as_words, value_of
from a3c.launch.clusters.slurm_jobs import WORKERS_SCRIPT, SlurmJobs
from a3c.launch.clusters.slurm_scripts import SbatchOptions, ends_before_its_warning, scripts
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.runs.status import FORMAT as STATUS_FORMAT
from a3c.storage.files import write_atomically

CLUSTERS = ("--clusters", "--cluster", "-M")


def launch(deployment: Deployment, site: Site, options: SbatchOptions, *, dry_run: bool) -> None:
    jobs, path = SlurmJobs(deployment.run_dir), shlex.quote(str(deployment.run_dir))
    check_folder(jobs)
    texts, array = scripts(deployment, site, options), _array(deployment.hosts or 1, options.workers)
    if value_of(options.learner, "--array", "-a"):
        raise UsageError("array= would start several learners in one directory; --hosts sets the workers'")
    if any(map(ends_before_its_warning, (options.learner, options.workers))):
        print(
            "warning: with so short a time limit, a job requeues itself at once; set signal=", file=sys.stderr
        )
    if dry_run:
        print("\n".join(f"{text}\n# ---- end of {name} ----" for name, text in texts.items()))
        return
    require_sbatch()
    _clear_earlier_launch(jobs, path)
    write_scripts(jobs, texts)
    learner = jobs.submit_learner()
    # A job can wait only for one on its own cluster.
    together = value_of(options.learner, *CLUSTERS) == value_of(options.workers, *CLUSTERS)
    try:
        workers = jobs.submit_workers(array, after=learner if together else None)
    except RunFailed:
        jobs.cancel(jobs.queued())  # alone, the learner would wait out its whole allocation
        raise
    print(f"Submitted job {learner.id} (learner) and job {workers.id} (workers). Logs go to {jobs.folder}")
    print(f"Watch it:     a3c status {path}\nAdd workers:  a3c launch slurm --add-to {path} --hosts 4")
    print(f"Stop it:      a3c stop {path}")


def check_folder(jobs: SlurmJobs) -> None:
    if odd := re.search(r"[%\\\n]", str(jobs.folder)):
        raise UsageError(f"Slurm would misread the {odd[0]!r} in {jobs.folder.parent}; choose another folder")


def require_sbatch() -> None:
    if not shutil.which("sbatch"):
        raise UsageError("sbatch is not on the PATH: run this on a login node, or add --dry-run")


def write_scripts(jobs: SlurmJobs, texts: dict[str, str]) -> None:
    jobs.folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (jobs.folder / name).write_text(text, "utf-8")
    _mark_as_submitted(RunDirectory(jobs.folder.parent))


def add_workers(run_dir: Path, hosts: int, options: Sequence[str], *, dry_run: bool) -> None:
    jobs = SlurmJobs(run_dir)
    if not (jobs.folder / WORKERS_SCRIPT).is_file():
        raise UsageError(f"{run_dir} was not started by `a3c launch slurm`: it has no slurm/{WORKERS_SCRIPT}")
    if jobs.are_anothers:
        raise UsageError(f"{run_dir} was copied or moved, and its scripts name the old path: launch it again")
    array, words = _array(hosts, options), [word for option in options for word in as_words(option)]
    if dry_run:
        print(shlex.join(["sbatch", *words, f"--array={array}", WORKERS_SCRIPT]))
    else:
        print(f"Submitted job {jobs.submit_workers(array, words).id} (workers)")
        print(jobs.summary() if not jobs.are_unlisted else f"Logs go to {jobs.folder}")


def _mark_as_submitted(directory: RunDirectory) -> None:
    """Workers would leave a run that reads finished."""
    status = {"format": STATUS_FORMAT, "metrics": {}, "hosts": []}
    with contextlib.suppress(UsageError):
        status = directory.read_status()
    write_atomically(directory.status, json.dumps(status | {"state": "submitted"}).encode())


def _array(hosts: int, options: Sequence[str]) -> str:
    array = value_of(options, "--array", "-a") or f"1-{hosts}"
    array_tasks(array)  # which refuses one that it could not follow
    return array


def _clear_earlier_launch(jobs: SlurmJobs, path: str) -> None:
    """A learner that is pending holds no lock, so only the queue shows it."""
    for each in (queued := jobs.queued()):
        if not each.is_worker and each.state != "COMPLETING":
            raise UsageError(f"this run's learner is queued as job {each.job.id}; `a3c stop {path}` ends it")
    if queued:  # a job that is completing may be on its way back into the queue
        print("Cancelling the jobs that are left from the last launch")
        jobs.cancel(queued)
    jobs.forget()
