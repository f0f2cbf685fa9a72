"""`a3c launch slurm`: two plain sbatch scripts, for the learner and for an array of worker jobs.

They are separate jobs, so each has its own resources and is pre-empted and requeued alone.
"""

import hashlib
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from a3c.errors import RunFailed, UsageError
from a3c.launch.clusters.deployment import Deployment
from a3c.launch.runs.run_directory import RunDirectory

WARNING_SECONDS = 120
WORKER_WAIT = "15m"
WORKERS_PER_JOB = 4

LEARNER = """\
#!/bin/bash
{directives}

cd {folder} || exit 1
{setup}
start() {{
    {start} &
}}

# Slurm sends USR1 shortly before the time limit, and TERM on pre-emption, requeue or cancel.
# Either way the learner saves; a job that runs again resumes.
trap 'stopping=1 requeue=1; {stop}' USR1
trap 'stopping=1; {stop}' TERM

# Workers give up on a learner that stays in the queue for long, so bring them back.
if [ "${{SLURM_RESTART_COUNT:-0}}" -gt 0 ] && [ -z "$(squeue --noheader --name={workers_name})" ]; then
    (cd {scripts} && sbatch workers.sbatch)
fi

for attempt in 1 2 3 4 5; do
    start
    pid=$!
    while wait $pid; status=$?; kill -0 $pid 2>/dev/null; do :; done  # a trap ends a wait early
    if [ -n "$stopping" ] || [ $status -eq 0 ] || [ $status -eq 2 ]; then break; fi
done

if [ -n "$requeue" ] && [ $status -ne 0 ]; then
    scontrol requeue "$SLURM_JOB_ID"
elif [ $status -eq 0 ]; then
    scancel --state=PENDING --name={workers_name}  # the running ones have been told
elif [ -z "$stopping" ]; then
    scancel --name={workers_name}
fi
exit $status
"""

WORKERS = """\
#!/bin/bash
{directives}

cd {folder} || exit 1
{setup}
# The address and the token are read from the run directory, anew whenever the learner moves.
{start} &
pid=$!

trap 'requeue=1; kill $pid' USR1
trap 'kill $pid' TERM
while wait $pid; status=$?; kill -0 $pid 2>/dev/null; do :; done  # a trap ends a wait early

if [ -n "$requeue" ] && [ $status -ne 0 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
"""

RANKS = """\
export WORLD_SIZE=$SLURM_NTASKS MASTER_ADDR=$(hostname) MASTER_PORT=$((10000 + SLURM_JOB_ID % 10000))
    export SRUN_CPUS_PER_TASK=${{SLURM_CPUS_PER_TASK:-1}}
    srun --kill-on-bad-exit bash -c 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec "$@"' rank \\
        {command}"""


@dataclass(frozen=True)
class SbatchOptions:
    """The user's sbatch options and set-up lines."""

    learner: Sequence[str]
    workers: Sequence[str]
    setup: Sequence[str]


def scripts(deployment: Deployment, options: SbatchOptions) -> dict[str, str]:
    name = f"a3c-{hashlib.sha256(bytes(deployment.run_dir)).hexdigest()[:8]}"
    workers, ranks = deployment.workers or WORKERS_PER_JOB, deployment.learners
    both = ["open-mode=append", "requeue", f"signal=B:USR1@{WARNING_SECONDS}"]
    learner = [f"job-name={name}", "output=learner.log", f"ntasks={ranks}", *both, *options.learner]
    array = [f"job-name={name}-workers", "output=workers-%A-%a.log", f"array=1-{deployment.hosts or 1}"]
    array += [f"cpus-per-task={workers}", *both, *options.workers]
    shared = {
        "folder": shlex.quote(str(Path.cwd())),
        "setup": "".join(f"{line}\n" for line in options.setup),
    }
    command = _a3c(deployment.learner_words())
    worker_words = deployment.worker_words(str(deployment.run_dir), workers)
    return {
        "learner.sbatch": LEARNER.format(
            **shared,
            directives=_directives(learner),
            start=RANKS.format(command=command) if ranks > 1 else command,
            stop='scancel --signal=TERM "$SLURM_JOB_ID"' if ranks > 1 else "kill $pid",
            workers_name=f"{name}-workers",
            scripts=shlex.quote(str(deployment.run_dir / "slurm")),
        ),
        "workers.sbatch": WORKERS.format(
            **shared, directives=_directives(array), start=_a3c([*worker_words, "--wait", WORKER_WAIT])
        ),
    }


def launch(deployment: Deployment, options: SbatchOptions, *, dry_run: bool) -> None:
    if re.search(r"[%\\]", str(deployment.run_dir)):
        raise UsageError(f"Slurm would read the % or \\ in {deployment.run_dir} as a pattern; choose another")
    folder, texts = deployment.run_dir / "slurm", scripts(deployment, options)
    if dry_run:
        print("\n".join(f"{text}\n# ---- end of {name} ----" for name, text in texts.items()))
        return
    if not shutil.which("sbatch"):
        raise UsageError("sbatch is not on the PATH: run this on a login node, or add --dry-run")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    RunDirectory(deployment.run_dir).status.unlink(missing_ok=True)  # workers leave a run that reads finished
    learner = _submit(folder, "learner.sbatch")
    try:
        workers = _submit(folder, f"--dependency=after:{learner}", "workers.sbatch")
    except RunFailed:
        subprocess.run(["scancel", learner], check=False)  # alone, it would wait out its whole allocation
        raise
    path = shlex.quote(str(deployment.run_dir))
    print(f"Submitted job {learner} (learner) and job {workers} (workers). Logs go to {folder}")
    print(f"Watch it:     a3c status {path}\nAdd workers:  a3c launch slurm --add-to {path} --hosts 4")
    print(f"Stop it:      scancel {learner} {workers}")


def add_workers(run_dir: Path, hosts: int, options: Sequence[str], *, dry_run: bool) -> None:
    folder = run_dir / "slurm"
    if not (folder / "workers.sbatch").is_file():
        raise UsageError(f"{run_dir} was not started by `a3c launch slurm`: it has no slurm/workers.sbatch")
    words = [
        f"--array=1-{hosts}",
        *(word for option in options for word in _option(option)),
        "workers.sbatch",
    ]
    print(shlex.join(["sbatch", *words]) if dry_run else f"Submitted job {_submit(folder, *words)} (workers)")


def _submit(folder: Path, *words: str) -> str:
    result = subprocess.run(["sbatch", "--parsable", *words], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise RunFailed(f"sbatch refused {words[-1]}: {result.stderr.strip()}")
    return result.stdout.strip().partition(";")[0]


def _a3c(words: Sequence[str]) -> str:
    return shlex.join([sys.executable, "-P", "-m", "a3c", *words])


def _option(typed: str) -> list[str]:
    """`time=1:00:00`, `--time=1:00:00`, `--time 1:00:00` or `-t 1:00:00`, as words for sbatch."""
    if not (match := re.fullmatch(r"(?:-(\w)[= ]?|(?:--)?(\w[\w-]+)(?:[= ]|$))(.*)", typed.strip())):
        raise UsageError(f"{typed!r} is not an sbatch option such as partition=gpu")
    letter, name, value = match.groups()
    if letter:
        return [f"-{letter}", value] if value else [f"-{letter}"]
    return [f"--{name}={value}"] if value else [f"--{name}"]


def _directives(options: Sequence[str]) -> str:
    # sbatch splits a directive at spaces and cuts it at #, except within quotes; a backslash escapes.
    def quoted(word: str) -> str:
        if re.fullmatch(r"[\w%@:=,./+-]+", word):
            return word
        return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'

    return "\n".join("#SBATCH " + " ".join(map(quoted, _option(option))) for option in options)
