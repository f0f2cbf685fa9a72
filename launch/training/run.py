"""One start or resume of a run, from its settings to its summary."""

import contextlib
import dataclasses
import logging
import secrets
from pathlib import Path
from typing import Any

from a3c.config import layers
from a3c.config.fields import read_values, settings_of
from a3c.config.lookup import find_algorithm
from a3c.config.settings import BEFORE_THEY_EXISTED, Config
from a3c.errors import UsageError
from a3c.launch.processes.env_output import CappedFile, collecting_output
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.processes.scratch import scratch_folder
from a3c.launch.runs.display import progress_view
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.runs.run_log import RunLog
from a3c.launch.tools.evaluation import Evaluation, summary_line
from a3c.launch.tracking.tracker import check_installed
from a3c.launch.training import local
from a3c.launch.training.monitor import Callback, Monitor, WaitNotice
from a3c.launch.training.plan import Plan, plan_with_preset
from a3c.launch.training.probe import EnvInfo, KnownEnv
from a3c.learner.events import Outcome
from a3c.learner.startup import LearnerSpec
from a3c.multiagent.choosing import preset_for
from a3c.storage.archive import find_checkpoint
from a3c.workers import linux
from a3c.workers.acting.evaluator import EvaluationSpec
from a3c.workers.envs.setup import EnvSetup

log = logging.getLogger(__name__)
DECIDE_STORED_STEPS = (
    "env",
    "program",
    "env_args",
    "tasks",
    "stages",
    "wrappers",
    "on_failure",
    "failure_reward",
    "life_loss",
)


def run_training(
    plan: Plan, *, pickled_factory: bytes | None = None, callback: Callback | None = None, quiet: bool = False
) -> tuple[Path, Outcome, dict[str, Any]]:
    """Returns the run directory, why the run ended, and its last metrics."""
    config = _fill_unset(plan.config)
    algorithm = find_algorithm(config.algo)  # a missing module is refused now, before any simulator starts
    check_installed(config)
    directory = RunDirectory(plan.run_dir or RunDirectory.default_path(config))
    with contextlib.ExitStack() as stack:
        run_log = stack.enter_context(RunLog(quiet=quiet))
        interrupts = stack.enter_context(Interrupts())
        stack.enter_context(directory.claim())
        if directory.holds_a_run and not plan.resumes:
            raise UsageError(
                f"{directory.path} already holds a run: go on with `a3c resume`, or choose another --run-dir"
            )
        _warn_at_start(plan, directory)
        setup = EnvSetup(config, stack.enter_context(scratch_folder()), pickled_factory)
        output = CappedFile(lambda: directory.env_output)
        stack.enter_context(collecting_output(setup.scratch, output))
        known = None
        if algorithm.is_chosen_later:
            from a3c.launch.training.choosing import settle

            plan, known = settle(plan, setup, WaitNotice(interrupts.check))
            setup = _follow(plan, setup, directory)
        config = setup.config
        _check_replay(directory, config, resumes=plan.resumes)
        if not plan.resumes:  # what is left of another run
            directory.demonstrations.unlink(missing_ok=True)
        initial = None
        if config.init_from and not directory.archive.newest_first():
            initial = find_checkpoint(config.init_from)[1]
        setup, info = _meet_env(plan, setup, directory, interrupts, known)
        config = setup.config
        with progress_view(live=not (quiet or config.serial)) as show:
            monitor = Monitor(setup, directory, run_log, show, callback)
            spec = LearnerSpec(
                config,
                directory.archive,
                None,
                initial,
                monitor.secret,
                threads=_learner_threads(config),
                ranks=plan.ranks,
            )
            _supervise(setup, spec, len(directory.starts()), monitor, interrupts, info)
        if output.has_written:
            log.info("What the env printed is in %s", directory.env_output)
        monitor.summarize()
        interrupts.check()
        if config.final_eval and monitor.metrics:
            path, checkpoint = find_checkpoint(directory.path)
            results = Evaluation(checkpoint, setup, EvaluationSpec(config.eval_episodes)).wait(
                interrupts.check
            )
            log.info("%s: %s", path.name, summary_line(results))
    return directory.path, monitor.outcome or "stopped", monitor.metrics


def _meet_env(
    plan: Plan, setup: EnvSetup, directory: RunDirectory, interrupts: Interrupts, known: KnownEnv | None
) -> tuple[EnvSetup, EnvInfo | None]:
    """Its spaces may call for another preset, and so for a policy of another size."""
    has_worked = directory.has_trained_on(setup.config)
    info = local.describe_local_env(setup, interrupts, known, env_has_worked=has_worked)
    known = KnownEnv(info.spaces, info.notes) if info else known
    if not (known and (tuned := plan_with_preset(plan, preset_for(setup.config, known.spaces)))):
        return setup, info
    setup = _follow(tuned, setup, directory)
    return setup, local.describe_local_env(setup, interrupts, known, env_has_worked=has_worked)


def _follow(plan: Plan, setup: EnvSetup, directory: RunDirectory) -> EnvSetup:
    """For a plan that was made anew, from what the env turned out to be like."""
    _warn_at_start(plan, directory)
    return dataclasses.replace(setup, config=_fill_unset(plan.config))


def _warn_at_start(plan: Plan, directory: RunDirectory) -> None:
    for warning in plan.warnings:
        log.warning("%s", warning)
    if plan.resumes:
        for warning in directory.damage().values():
            log.warning("%s", warning)
        if plan.config.on_failure == "ignore" and "on_failure" not in plan.given:
            log.info("This run ignores steps that the env fails on; --on-failure penalize changes that")


def _supervise(
    setup: EnvSetup,
    spec: LearnerSpec,
    seed_offset: int,
    monitor: Monitor,
    interrupts: Interrupts,
    info: EnvInfo | None,
) -> None:
    run = local.run_serially if setup.config.serial else local.run_in_processes
    failed = False
    try:
        with contextlib.closing(monitor.evaluator):
            run(setup, spec, seed_offset, monitor, interrupts, info)
            if monitor.outcome != "stopped":
                monitor.evaluator.drain(interrupts.check)
    except Exception as error:
        failed = True
        log.debug("the run failed: %s", error)
        raise
    finally:
        monitor.conclude(failed=failed)


def _check_replay(directory: RunDirectory, config: Config, *, resumes: bool) -> None:
    """Steps from another env, or with other rewards, would teach the wrong thing in silence."""
    if not directory.replay.exists():
        return
    if not resumes:  # what is left of another run
        directory.replay.unlink()
        return
    declared = {name: settings_of(Config)[name] for name in DECIDE_STORED_STEPS}
    before = read_values(declared, BEFORE_THEY_EXISTED | directory.read_settings())
    for name, value in before.items():
        now = getattr(config, name)
        if name in ("tasks", "stages"):  # weights, limits and added stages leave the old steps true
            value, now = (
                [(each.simulator, each.env_args) for each in own[: len(value)]] for own in (value, now)
            )
        if repr(value) != repr(now):  # as text, since NaN does not equal itself
            log.warning(
                "%s has changed, but the replay keeps the old steps; delete %s to drop them",
                name,
                directory.replay,
            )


def _fill_unset(config: Config) -> Config:
    """Fix what was left to the machine or to chance, so that it is recorded."""
    workers = layers.count_workers(config.workers, config.serial, linux.cores())
    seed = secrets.randbelow(10**6) if config.seed is None else config.seed
    opponent = config.opponent
    if opponent and opponent.lower() != "random" and (path := Path(opponent).expanduser()).exists():
        opponent = str(path.absolute())  # a resume, or an evaluation, may start in another folder
    return dataclasses.replace(config, workers=workers, seed=seed, opponent=opponent)


def _learner_threads(config: Config) -> int:
    """The cores that the actors leave, but at least half: actors wait whenever the learner falls behind."""
    return max(1, linux.cores() - (config.workers or 0), linux.cores() // 2)
