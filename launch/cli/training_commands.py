"""Commands that train.

Each imports what it needs only after its arguments have passed, so that a mistake is reported at once.
"""

import dataclasses
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from a3c.config import parsers
from a3c.errors import UsageError
from a3c.launch.cli.flags import ENV_SETTINGS, Parser, typed
from a3c.launch.cli.named_algorithm import algorithm_to_resume, algorithm_to_train
from a3c.launch.processes import fork_server
from a3c.launch.training.plan import LISTENING, Plan, plan_resume, plan_start

TORCHRUN_VARIABLES = ("WORLD_SIZE", "RANK", "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS")


def train(parser: Parser, words: Sequence[str]) -> None:
    """Train a policy."""
    arguments, settings = _training_flags(parser, words).read(words)
    _run(plan_start(settings, arguments.run_dir, arguments.config, resume=arguments.resume))


def resume(parser: Parser, words: Sequence[str]) -> None:
    """Go on with a run from its latest checkpoint."""
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--help-all", action="help", help="list every setting that can change")
    parser.add_all_settings(algorithm_to_resume(words), words, list_fixed=False)
    arguments, settings = parser.read(words)
    _run(plan_resume(arguments.directory, settings))


def learner(parser: Parser, words: Sequence[str]) -> None:
    """Train with workers that attach from other machines."""
    arguments, settings = _training_flags(parser, words).read(words)
    ranks, rank, restarts, max_restarts = (int(os.environ.get(name, 0)) for name in TORCHRUN_VARIABLES)
    if ranks > 1 and not arguments.run_dir:
        raise UsageError("several learners need a --run-dir, to resume from when one dies")
    # Each node counts only the restarts that it caused, so with several ranks any start may be a restart.
    resumes = arguments.resume or restarts > 0 or (ranks > 1 and max_restarts > 0)
    plan = plan_start(settings, arguments.run_dir, arguments.config, resume=resumes, defaults=LISTENING)
    plan = dataclasses.replace(plan, ranks=ranks or 1)
    if not rank:
        _run(plan)
        return
    # Rank 0 needs this rank to finish the update before it can save. So a stop signal only sets an alarm,
    # which ends this process if rank 0 has not told it to stop by then.
    for number in fork_server.STOP_SIGNALS:
        signal.signal(number, lambda *_: signal.alarm(10))
    from a3c.learner.distributed import follow

    for _ in follow(plan.config.device):
        pass


def worker(parser: Parser, words: Sequence[str]) -> None:
    """Lend this machine's cores to a learner."""
    parser.add_argument(
        "--connect",
        required=True,
        metavar="HOST:PORT|DIR",
        help="addresses, with commas; or a run directory",
    )
    parser.add_argument("--token-file", type=Path, metavar="FILE", help="or set A3C_TOKEN; DIR needs neither")
    parser.add_argument(
        "--wait", type=typed(parsers.seconds, low=0), metavar="TIME", help="for a learner (for ever)"
    )
    parser.add_argument("--name", help="in the learner's status (the host name)")
    parser.add_settings(
        (*ENV_SETTINGS, "model", "teacher", "workers", "envs_per_worker", "env_timeout", "start_timeout")
    )
    parser.add_trust()
    arguments, settings = parser.read(words)
    from a3c.launch.training.remote import attach

    attach(arguments.connect, arguments.token_file, settings, arguments.trust, arguments.name, arguments.wait)


def launch(parser: Parser, words: Sequence[str]) -> None:
    """Put a learner and workers on a Slurm or Ray cluster."""
    add = parser.add_argument
    add("engine", choices=("slurm", "ray"))
    add(
        "--hosts",
        type=typed(parsers.count, low=1, high=10_000),
        metavar="N",
        help="each runs --workers actors",
    )
    add(
        "--learners",
        type=typed(parsers.count, low=1, high=1024),
        default=1,
        metavar="N",
        help="IMPALA only (1)",
    )
    add("--setup", action="append", default=[], metavar="LINE", help="a shell line to run first; repeatable")
    add("--worker-prefix", metavar="WORDS", help="start workers through this, as in 'apptainer exec sim.sif'")
    add("--dry-run", action="store_true", help="print what would run")
    add = parser.add_argument_group("Slurm; each option is repeatable").add_argument
    for flag, whose in (
        ("--sbatch", "both jobs"),
        ("--learner-sbatch", "the learner"),
        ("--worker-sbatch", "the workers"),
    ):
        add(flag, action="append", default=[], metavar="KEY=VALUE", help=f"an sbatch option for {whose}")
    add("--add-to", type=Path, metavar="DIR", help="only add --hosts worker jobs to this run")
    add = parser.add_argument_group("Ray").add_argument
    add("--address", help="of the cluster, or auto (RAY_ADDRESS, else a local one)")
    add("--learner-gpus", type=typed(parsers.number, low=0), metavar="X", help="each (1 with --device cuda)")
    given, settings = _training_flags(parser, words).read(words)
    slurm_only = ("sbatch", "learner_sbatch", "worker_sbatch", "add_to")
    unsupported = {"ray": slurm_only, "slurm": ("address", "learner_gpus")}
    for name in unsupported[given.engine]:
        if getattr(given, name):
            raise UsageError(f"a3c launch {given.engine} does not support --{name.replace('_', '-')}")
    from a3c.launch.clusters import ray, slurm
    from a3c.launch.clusters.deployment import Deployment, Site
    from a3c.launch.clusters.slurm_scripts import SbatchOptions

    worker_options = [*given.sbatch, *given.worker_sbatch]
    if given.add_to:
        if settings or given.setup or given.worker_prefix:
            raise UsageError("--add-to reuses the run's script, so it takes only --hosts and sbatch options")
        slurm.add_workers(given.add_to, given.hosts or 1, worker_options, dry_run=given.dry_run)
        return
    deployment = Deployment.plan(
        settings, given.run_dir, given.config, given.learners, given.hosts, resume=given.resume
    )
    site = Site(given.setup, given.worker_prefix)
    if given.engine == "slurm":
        options = SbatchOptions([*given.sbatch, *given.learner_sbatch], worker_options)
        slurm.launch(deployment, site, options, dry_run=given.dry_run)
    else:
        gpus = given.learner_gpus
        if gpus is None:
            gpus = 1 if deployment.config.device == "cuda" else 0
        ray.launch(deployment, ray.Placement(given.address, gpus, site), dry_run=given.dry_run)


def stop(parser: Parser, words: Sequence[str]) -> None:
    """Have a run save and end, and cancel its cluster jobs."""
    parser.add_argument("directory", type=Path, metavar="DIR")
    arguments, _ = parser.read(words)
    from a3c.launch.clusters import stopping

    stopping.stop(arguments.directory)


def _training_flags(parser: Parser, words: Sequence[str]) -> Parser:
    parser.add_argument("--run-dir", type=Path, metavar="DIR", help="default: a new folder under runs/")
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML; flags win")
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR, if there is one")
    parser.add_argument("--help-all", action="help", help="list every setting")
    parser.add_all_settings(algorithm_to_train(words), words)
    return parser


def _run(plan: Plan) -> None:
    if not plan.config.serial:
        fork_server.warm_up(torch=plan.config.asks_for_torch)
        fork_server.import_numpy_with_one_thread()
    from a3c.launch.training.run import run_training

    run_training(plan)
