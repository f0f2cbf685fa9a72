"""Settles `--algo auto`: measures one env, and plans the run again with what was chosen for it."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable

from a3c.auto.choice import choose
from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.env_process import new_vitals
from a3c.launch.processes.process import LauncherPipe
from a3c.launch.training.plan import Plan, plan_chosen
from a3c.launch.training.probe import KnownEnv, ask_env_process
from a3c.storage.archive import find_checkpoint
from a3c.workers.envs.inspection import InspectionReport
from a3c.workers.envs.instance import EnvInstance
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.multiagent.inspection import inspection_of
from a3c.workers.vitals import Vitals

log = logging.getLogger(__name__)
# Nothing is learned from these steps, so they are few.
MAX_STEPS, MAX_SHARE_OF_BUDGET, MAX_SECONDS = 200, 0.01, 2.0
NOT_HERE = (
    "--algo auto needs to measure one env on the learner's machine. "
    "If none can run here, `a3c check` on a worker's machine prints the flags that it would choose"
)


def settle(plan: Plan, setup: EnvSetup, check_stop: Callable[[], None]) -> tuple[Plan, KnownEnv]:
    """Also returns what was found, so that the env need not be built again to learn its spaces."""
    setup = setup.variant(-1, 0)
    config = setup.config
    try:
        report = _inspect_here(setup) if config.serial else _inspect_apart(setup, check_stop)
    except (UsageError, RunFailed) as error:
        if config.workers:
            raise
        raise type(error)(f"{error}\n{NOT_HERE}") from error
    facts = report.facts()
    if "hindsight" in plan.given and not config.hindsight:
        facts = dataclasses.replace(facts, has_goals=False)
    saved = find_checkpoint(config.init_from)[1] if config.init_from else None
    if saved:  # or the user would hear only that its algorithm does not suit this env
        saved.check_fits(report.spaces, config.simulator, any_version=True)
    choice = choose(facts, config, saved.config if saved else None)
    chosen = plan_chosen(plan, choice.algo, choice.settings)
    log.info("Chose %s", choice.describe(overridden=plan.given))
    return chosen, KnownEnv(report.spaces, report.notes)


def _inspect_here(setup: EnvSetup) -> InspectionReport:
    reports: list[InspectionReport] = []
    with contextlib.chdir(setup.folder):  # goes back afterwards, wherever the env went
        _inspect(reports.append, new_vitals(), setup)
    return reports[-1]


def _inspect_apart(setup: EnvSetup, check_stop: Callable[[], None]) -> InspectionReport:
    return ask_env_process(setup, InspectionReport, _send_reports, check_stop)


def _send_reports(pipe: LauncherPipe, vitals: Vitals, setup: EnvSetup) -> None:
    _inspect(pipe.send, vitals, setup)


def _inspect(send: Callable[[InspectionReport], None], vitals: Vitals, setup: EnvSetup) -> None:
    """Also reports after steps 1, 2, 4 and so on, since the env may crash, which training would survive."""
    config = setup.config
    steps = min(MAX_STEPS, int(MAX_SHARE_OF_BUDGET * config.steps)) if config.steps else MAX_STEPS
    with contextlib.closing(EnvInstance(setup, 0, 1, seed=0)) as instance:
        inspection = inspection_of(instance, 0, vitals)
        send(inspection.findings)
        for done in inspection.steps(max(2, steps), MAX_SECONDS):
            if done.bit_count() == 1:
                send(inspection.findings)
        send(inspection.findings)
