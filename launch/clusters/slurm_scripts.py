"""Two plain sbatch scripts, for the learner and for an array of worker jobs.

They are separate jobs, so each has its own resources and is pre-empted and requeued alone.
"""

import hashlib
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from a3c.config.settings import Config
from a3c.launch.clusters.deployment import Deployment, Site
from a3c.launch.clusters.sbatch_options import directives, value_of
from a3c.launch.clusters.slurm_jobs import LEARNER_SCRIPT, WORKERS_SCRIPT

WARNING_SECONDS = 120
REQUEUEING = ("open-mode=append", "requeue", f"signal=B:USR1@{WARNING_SECONDS}")
WORKER_WAIT = "15m"
CPUS_PER_WORKER_JOB = 4
# One takes in rollouts while another updates. torch spreads an update over more.
LEARNER_CPUS, LEARNER_CPUS_WITH_TORCH = 2, 4

LEARNER = """\
#!/bin/bash
{directives}

cd {folder} || exit 1
{setup}
# Slurm sends USR1 shortly before the time limit, and TERM on pre-emption, requeue or cancel.
# Either way the learner saves; a job that runs again resumes.
trap 'stopping=1 requeue=1; {stop}' USR1
trap 'stopping=1; {stop}' TERM

# bash runs a trap at once only while it waits for a command in the background, and then ends that wait early.
run() {{
    "$@" &
    pid=$!
    while wait $pid; status=$?; kill -0 $pid 2>/dev/null; do :; done
}}
hooks=({hooks})

run "${{hooks[@]}}" wait {run_dir}
# Workers give up on a learner that stays in the queue for long.
"${{hooks[@]}}" bring-back {run_dir} &
bringing_back=$!
{meeting}
status=1
for attempt in 1 2 3 4 5; do
    if [ -n "$stopping" ]; then break; fi
    run {start}
    if [ $status -eq 0 ] || [ $status -eq 2 ]; then break; fi
done
kill $bringing_back 2>/dev/null

if [ -n "$requeue" ] && [ $status -ne 0 ]; then
    scontrol requeue "$SLURM_JOB_ID"
elif [ -z "$stopping" ] || [ $status -eq 0 ]; then
    "${{hooks[@]}}" cancel {run_dir}
fi
exit $status
"""

WORKERS = """\
#!/bin/bash
{directives}

cd {folder} || exit 1
{setup}
# The last task's own job id is that of the whole array, so it would requeue every task.
task=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID

trap 'requeue=1; kill $pid' USR1
trap 'kill $pid' TERM

# The address and the token are read from the run directory, anew whenever the learner moves.
{start} --name "$SLURMD_NODENAME/$task" &
pid=$!
while wait $pid; status=$?; kill -0 $pid 2>/dev/null; do :; done  # a trap ends a wait early

if [ -n "$requeue" ] && [ $status -ne 0 ]; then scontrol requeue "$task"; fi
exit $status
"""

MEETING = """
# The ranks meet on loopback, or else at the address by which a second node knows this one.
export WORLD_SIZE=$SLURM_NTASKS MASTER_ADDR=127.0.0.1 MASTER_PORT=$((10000 + SLURM_JOB_ID % 10000))
if [ -n "$SLURM_CPUS_PER_TASK" ]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    known_as=$(srun --export=ALL bash -c 'echo $SLURM_NODEID $SLURM_LAUNCH_NODE_IPADDR' | sed -n 's/^1 //p')
    MASTER_ADDR=$(echo "${known_as:-$(hostname)}" | head -n 1)
fi
"""

# Without --export=ALL, a job that was submitted with --export=NONE would pass no variable on.
RANKS = """\
srun --export=ALL --kill-on-bad-exit \\
        bash -c 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec "$@"' rank \\
        {command}"""


@dataclass(frozen=True)
class SbatchOptions:
    """The user's sbatch options."""

    learner: Sequence[str]
    workers: Sequence[str]


def scripts(deployment: Deployment, site: Site, options: SbatchOptions) -> dict[str, str]:
    config, run_dir = deployment.config, deployment.run_dir
    learner = _with_cpus(_learner_cpus(config), options.learner)
    array = [
        f"job-name={_job_name(run_dir)}-workers",
        "output=workers-%A-%a.log",
        f"array=1-{deployment.hosts or 1}",
    ]
    array += [*REQUEUEING, *_with_cpus(deployment.workers or CPUS_PER_WORKER_JOB, options.workers)]
    worker_words = deployment.worker_words(str(run_dir), deployment.workers)
    return {
        LEARNER_SCRIPT: _learner_script(
            run_dir, deployment.learner_words(), deployment.learners, site, learner
        ),
        WORKERS_SCRIPT: WORKERS.format(
            **_opening(site),
            directives=directives(array),
            start=site.command_line([*worker_words, "--wait", WORKER_WAIT]),
        ),
    }


def whole_run_script(
    run_dir: Path, config: Config, words: Sequence[str], site: Site, options: Sequence[str]
) -> str:
    """One job for a learner and its workers. Without `--workers`, it has one for each core that it gets."""
    cpus = config.workers + 1 if config.workers else CPUS_PER_WORKER_JOB
    return _learner_script(run_dir, words, 1, site, _with_cpus(cpus, options))


def _learner_script(
    run_dir: Path, words: Sequence[str], ranks: int, site: Site, options: Sequence[str]
) -> str:
    command = site.command_line(words)
    own = [f"job-name={_job_name(run_dir)}", "output=learner.log", f"ntasks={ranks}", *REQUEUEING]
    return LEARNER.format(
        **_opening(site),
        directives=directives([*own, *options]),
        meeting=MEETING if ranks > 1 else "",
        start=RANKS.format(command=command) if ranks > 1 else command,
        stop='scancel --signal=TERM "$SLURM_JOB_ID"' if ranks > 1 else "kill $pid",
        hooks=shlex.join([sys.executable, "-P", "-m", "a3c.launch.clusters.slurm_hooks"]),
        run_dir=shlex.quote(str(run_dir)),
    )


def _learner_cpus(config: Config) -> int:
    evaluates = bool(config.steps_between_evaluations)
    return (LEARNER_CPUS_WITH_TORCH if config.asks_for_torch else LEARNER_CPUS) + evaluates


def _job_name(run_dir: Path) -> str:
    return f"a3c-{hashlib.sha256(bytes(run_dir)).hexdigest()[:8]}"


def _opening(site: Site) -> dict[str, str]:
    setup = [*site.setup, "set +eu +o pipefail  # in case the lines above set these"] if site.setup else []
    return {"folder": shlex.quote(str(Path.cwd())), "setup": "".join(f"{line}\n" for line in setup)}


def ends_before_its_warning(options: Sequence[str]) -> bool:
    """A time limit of under a day is minutes, minutes:seconds or hours:minutes:seconds. 0 means none."""
    match = re.fullmatch(r"(?:0+:(?=\d+:))?(\d+)(?::(\d+))?", value_of(options, "--time", "-t") or "")
    if not match or value_of(options, "--signal"):
        return False
    return 0 < 60 * int(match[1]) + int(match[2] or 0) <= WARNING_SECONDS


def _with_cpus(count: int, options: Sequence[str]) -> list[str]:
    if value_of(options, "--cpus-per-gpu"):  # sbatch refuses the two together
        return list(options)
    return [f"cpus-per-task={count}", *options]
