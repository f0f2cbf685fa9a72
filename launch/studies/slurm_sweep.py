"""Runs a sweep through Slurm. Each run is one job on one node, which requeues itself and resumes."""

from collections.abc import Sequence

from a3c.errors import UsageError
from a3c.launch.clusters import slurm
from a3c.launch.clusters.deployment import Site
from a3c.launch.clusters.sbatch_options import value_of
from a3c.launch.clusters.slurm_jobs import LEARNER_SCRIPT, SlurmJobs
from a3c.launch.clusters.slurm_scripts import whole_run_script
from a3c.launch.studies.sweep import SweepRun


def submit(runs: Sequence[SweepRun], site: Site, options: Sequence[str], *, dry_run: bool) -> None:
    if value_of(options, "--array", "-a"):
        raise UsageError("a sweep submits a job for each run, so it takes no array=")
    if not dry_run:
        slurm.require_sbatch()
    scripts = [whole_run_script(run.directory.path, run.config, run.words, site, options) for run in runs]
    for run in runs:
        slurm.check_folder(SlurmJobs(run.directory.path))
    for run, script in zip(runs, scripts, strict=True):
        jobs = SlurmJobs(run.directory.path)
        if dry_run:
            print(f"{script}\n# ---- end of the script for {run.name} ----")
        elif run.directory.is_live or jobs.queued():
            print(f"{run.name}: is running or queued already")
        else:
            jobs.forget()
            slurm.write_scripts(jobs, {LEARNER_SCRIPT: script})
            print(f"{run.name}: submitted job {jobs.submit_learner().id}", flush=True)
