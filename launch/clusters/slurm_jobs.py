"""A run's Slurm jobs, by id and cluster. Their names will not do, since the user may set those."""

import functools
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from a3c.errors import RunFailed, UsageError
from a3c.launch.clusters.sbatch_options import array_tasks

FORMAT = 1
LEARNER_SCRIPT, WORKERS_SCRIPT = "learner.sbatch", "workers.sbatch"
JOB_VARIABLES = ("SLURM_", "SRUN_", "CUDA_VISIBLE_DEVICES")
SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


class Job(msgspec.Struct, frozen=True):
    """One submission, as a line of slurm/jobs.jsonl."""

    format: int
    id: str
    cluster: str
    script: str  # its whole path
    array: str  # empty for the learner
    options: tuple[str, ...]  # sbatch's words beyond the script's own
    stands_in_for: str  # the array whose missing tasks it brought back, if any

    @property
    def key(self) -> str:
        return f"{self.id};{self.cluster}"


class Queued(NamedTuple):
    """The learner's job, or one task of an array of workers, that is in the queue."""

    job: Job
    task: str
    state: str

    @property
    def is_worker(self) -> bool:
        return bool(self.job.array)


class SlurmJobs:
    """Submits, finds and cancels the jobs of the run in one directory."""

    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir.expanduser().resolve() / "slurm"
        self._file = self.folder / "jobs.jsonl"

    def submitted(self) -> list[Job]:
        """A copy of a run's directory has its list too, but the jobs remain the original's."""
        return [job for job in self._listed() if Path(job.script).parent.resolve() == self.folder]

    @property
    def are_anothers(self) -> bool:
        return self._listed() != self.submitted()

    def _listed(self) -> list[Job]:
        if not self._file.exists():
            return []
        try:
            jobs = msgspec.json.Decoder(Job).decode_lines(self._file.read_bytes())
        except msgspec.DecodeError as error:
            raise UsageError(f"{self._file} is damaged; scancel the run's jobs and delete it") from error
        if later := {job.format for job in jobs} - {FORMAT}:
            raise UsageError(f"{self._file} has format {max(later)}, but this a3c reads {FORMAT}")
        return jobs

    @property
    def are_unlisted(self) -> bool:
        """As with a launch by a3c 0.1."""
        has_learner = any(not job.array for job in self._listed())
        return (self.folder / LEARNER_SCRIPT).exists() and not has_learner

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def submit_learner(self) -> Job:
        return self._submit(LEARNER_SCRIPT, [])

    def submit_workers(self, array: str, options: Sequence[str] = (), after: Job | None = None) -> Job:
        placing = [*self._on(after.cluster), f"--dependency=after:{after.id}"] if after else []
        return self._submit(WORKERS_SCRIPT, [*options, *placing], array, options)

    def bring_back_workers(self) -> list[Job]:
        """Submits again the tasks that have left the queue, and only those."""
        arrays = [job for job in self.submitted() if job.array and not job.stands_in_for]
        queued, jobs = self.queued(), []
        for array in arrays:
            present = {each.task for each in queued if array.key in (each.job.key, each.job.stands_in_for)}
            if missing := [str(task) for task in array_tasks(array.array) if str(task) not in present]:
                tasks = ",".join(missing) + "".join(array.array.partition("%")[1:])
                words = [*array.options, *self._on(array.cluster)]
                jobs.append(self._submit(WORKERS_SCRIPT, words, tasks, array.options, array.key))
        return jobs

    def queued(self) -> list[Queued]:
        """Raises if Slurm does not answer, since that must not pass for an empty queue."""
        jobs, found = {job.key: job for job in self.submitted()}, []
        for cluster in dict.fromkeys(job.cluster for job in jobs.values()):
            flags = ("--noheader", "--all", "--array", f"--user={os.getuid()}", "--format=%F|%K|%T|%Z %o")
            for line in _call("squeue", *self._on(cluster), *flags).splitlines():
                number, task, state, paths = (*line.split("|", 3), "", "", "")[:4]
                job = jobs.get(f"{number};{cluster}")
                # Slurm reuses ids, so an old run's id may now be that of another job of this user's.
                if job and os.path.dirname(job.script) in paths:
                    found.append(Queued(job, task, state))
        return found

    def summary(self) -> str:
        try:
            queued = self.queued()
        except (RunFailed, UsageError) as error:
            return f"Slurm: {error}"
        learner = [f"job {each.job.id}, {each.state.lower()}" for each in queued if not each.is_worker]
        states = Counter(each.state.lower() for each in queued if each.is_worker)
        workers = ", ".join(f"{count} {state}" for state, count in states.items())
        return (
            f"Slurm: learner: {', '.join(learner) or 'not in the queue'}; "
            f"worker tasks: {workers or 'none in the queue'}; logs in {self.folder}"
        )

    def cancel(self, tasks: Iterable[Queued], *, only_pending: bool = False) -> None:
        for job in dict.fromkeys(each.job for each in tasks):
            state = ["--state=PENDING"] if only_pending else []
            _call("scancel", "--quiet", *self._on(job.cluster), *state, job.id)

    @functools.cached_property
    def _local_cluster(self) -> str:
        """The learner's job may ask from another cluster than the launch did."""
        if not (match := re.search(r"^ClusterName\s*= (\S+)", _call("scontrol", "show", "config"), re.M)):
            raise RunFailed("`scontrol show config` names no cluster")
        return match[1]

    def _on(self, cluster: str) -> list[str]:
        """The option needs an accounting database, which a site with one cluster may not have."""
        return [] if cluster == self._local_cluster else [f"--clusters={cluster}"]

    def _submit(
        self,
        name: str,
        words: Sequence[str],
        array: str = "",
        options: Sequence[str] = (),
        stands_in_for: str = "",
    ) -> Job:
        local, words = self._local_cluster, [*words, f"--array={array}"] if array else words
        said = _call("sbatch", "--parsable", *words, name, folder=self.folder)
        number, _, cluster = said.split()[-1].partition(";")  # a site's filter may print before it
        job = Job(
            FORMAT, number, cluster or local, str(self.folder / name), array, tuple(options), stands_in_for
        )
        with self._file.open("ab") as file:
            file.write(msgspec.json.encode(job) + b"\n")
        return job


def _call(*words: str, folder: Path | None = None) -> str:
    unwanted: tuple[str, ...] = ("SQUEUE_", "SCANCEL_")  # a user's defaults for these would hide jobs
    if "SLURM_JOB_ID" in os.environ:  # sbatch would pass this job's allocation on to the new one
        unwanted += JOB_VARIABLES
    variables = {
        name: value
        for name, value in os.environ.items()
        if name in SITE_VARIABLES or not name.startswith(unwanted)
    }
    try:
        result = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise UsageError(f"{words[0]} is not on the PATH: run this on a login node") from error
    if result.returncode:
        raise RunFailed(f"{words[0]} failed: {result.stderr.strip()}")
    return result.stdout
