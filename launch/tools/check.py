"""`a3c check`: tries an env alone and two at once, before hours are spent on it."""

import contextlib
import ctypes
import logging
import math
import multiprocessing
import os
import shlex
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from a3c.auto.choice import choose
from a3c.config import layers
from a3c.config.command_line import as_flags
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import RunFailed, UsageError, escape_control_codes
from a3c.launch.processes import fork_server, process
from a3c.launch.processes.env_output import CappedTerminal, collecting_output
from a3c.launch.processes.env_process import EnvProcess, new_vitals, stop_all
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.processes.scratch import scratch_folder
from a3c.workers import linux
from a3c.workers.envs.inspection import InspectionReport
from a3c.workers.envs.instance import EnvInstance
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.multiagent.inspection import inspection_of
from a3c.workers.vitals import Phase, Vitals

SECONDS_PER_TRIAL = 10
BUDGETS = (100_000, 1_000_000)


@dataclass
class CheckResult:
    """What came of trying one env. There is no report if it failed before its steps were done."""

    findings: InspectionReport | None = None
    problems: list[str] = field(default_factory=list)


def check(config: Config, steps: int, given: list[str]) -> None:
    """`given` names the settings that the suggested command must repeat."""
    fork_server.warm_up(torch=False)
    with (
        Interrupts() as interrupts,
        scratch_folder() as scratch,
        collecting_output(scratch, CappedTerminal()),
    ):
        setup = EnvSetup(config, scratch)
        [alone] = _try_at_once(setup, 1, steps, interrupts.check)
        pair = _try_at_once(setup, 2, steps, interrupts.check) if alone.findings else []
    rules = {problem.partition(", at step")[0] for problem in alone.problems}
    only_in_pairs = [p for one in pair for p in one.problems if p.partition(", at step")[0] not in rules]
    problems = alone.problems + [f"with two at once, {problem}" for problem in only_in_pairs[:1]]
    if alone.findings:
        print(*_describe(alone.findings, [one.findings for one in pair if one.findings]), sep="\n")
        for note in alone.findings.notes:
            print(escape_control_codes(f"note: {note}"))
    for problem in problems:
        print(escape_control_codes(f"problem: {problem}"))
    if alone.findings:
        shareable = all(one.findings for one in pair)
        suggested = _suggest(config, alone.findings, shareable=shareable)
        changed = layers.override(config, suggested)
        for budget in BUDGETS:
            choice = choose(alone.findings.facts(), layers.override(changed, {"steps": budget}))
            print(f"for {budget:,} steps, auto takes {choice.describe()}")
        flags = as_flags(changed, [*given, "algo", *suggested])
        print(f"suggested: {shlex.join(['a3c', 'train', *flags])}")
    if problems:
        raise RunFailed(f"{config.simulator} has {_counted(len(problems), 'problem', 'problems')}")
    print("no problems found")


def _try_at_once(
    setup: EnvSetup, count: int, steps: int, check_stop: Callable[[], None]
) -> list[CheckResult]:
    may_close = multiprocessing.RawValue(ctypes.c_bool)  # holds each env open until all have been tried
    trials = {
        EnvProcess(setup, new_vitals(), _inspect, setup, i, steps, may_close): CheckResult()
        for i in range(count)
    }
    try:
        for child in trials:
            child.release()
        for child, events in process.until_ended(trials, check_stop):
            _handle_events(child, events, trials[child])
            may_close.value = all(
                result.findings or own.exit_code is not None for own, result in trials.items()
            )
    finally:
        stop_all(list(trials))
    return list(trials.values())


def _handle_events(child: EnvProcess, events: list[Any], result: CheckResult) -> None:
    for event in events:
        if isinstance(event, InspectionReport):
            result.findings = event
            result.problems += [f"{rule}, {case}" for rule, case in event.problems.items()]
        elif isinstance(event, process.LogEntry) and event.level < logging.WARNING:
            print(escape_control_codes(f"note: {event.text}"), flush=True)
        else:
            result.problems.append(str(event))
    if child.exit_code is not None and not child.returned:
        cause = child.cause_of_death()
        if cause.kind is UsageError and not child.vitals.ticks:  # it was never built: bad input
            raise UsageError(cause.text)
        result.problems.append(cause.text if cause.kind is UsageError else f"the env {cause}")


def _inspect(
    pipe: process.LauncherPipe,
    vitals: Vitals,
    setup: EnvSetup,
    index: int,
    steps: int,
    may_close: ctypes.c_bool,
) -> None:
    with contextlib.closing(EnvInstance(setup, index, 1, seed=index)) as instance:
        vitals.ticks += 1
        inspection = inspection_of(instance, index, vitals)
        for _ in inspection.steps(steps, SECONDS_PER_TRIAL):
            pass
        vitals.enter(Phase.WAITING)
        pipe.send(inspection.findings)
        while not may_close.value:
            time.sleep(0.02)
        children = {pid for pid in linux.descendants(os.getpid()) if not _serves_multiprocessing(pid)}
        vitals.enter(Phase.CLOSING)
    deadline = time.monotonic() + 2  # a process that was told to end may need a moment
    while (left := linux.running(children)) and time.monotonic() < deadline:
        time.sleep(0.02)
    if left:
        pipe.send(f"close() left {_counted(len(left), 'process', 'processes')} running")
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _serves_multiprocessing(pid: int) -> bool:
    """Its fork server and its tracker are meant to last as long as the process that uses them."""
    if not linux.available():  # there is no telling, and a false alarm is the greater harm
        return True
    with contextlib.suppress(OSError):
        is_child = f"PPid:\t{os.getpid()}\n" in Path(f"/proc/{pid}/status").read_text()
        words = Path(f"/proc/{pid}/cmdline").read_bytes()
        return is_child and (b"multiprocessing.forkserver" in words or b"resource_tracker" in words)
    return False


def _describe(alone: InspectionReport, pair: list[InspectionReport]) -> list[str]:
    lines = [
        *_describe_spaces(alone.spaces),
        f"step:         {_times(alone.step_seconds)}",
        f"reset:        {_times(alone.reset_seconds)}",
    ]
    if len(pair) == 2:
        lines.append(f"two at once:  {_times(pair[0].step_seconds + pair[1].step_seconds)}")
    episodes = f"episodes:     {alone.episodes} ended in {len(alone.step_seconds)} random steps"
    if not alone.episodes:
        return [*lines, f"{episodes}; if none ever does, set --max-episode-steps"]
    return [*lines, f"{episodes}, with a mean return of {sum(alone.returns) / alone.episodes:.4g}"]


def _describe_spaces(spaces: Spaces) -> list[str]:
    if spaces.groups:
        lines = [f"agents:       {'take turns' if spaces.turn_based else 'act at once'}"]
        for group in spaces.groups:
            lines += [escape_control_codes(f"policy:       {group.name}"), *_describe_spaces(group.spaces)]
        return lines
    masked = "" if spaces.mask == "none" else f", masked by {spaces.mask}"
    return [
        f"observations: {'; '.join(map(str, spaces.observations))}",
        f"actions:      {'; '.join(map(str, spaces.actions))}{masked}",
    ]


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def _times(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1000:,.3f} ms, longest {max(seconds) * 1000:,.3f} ms"


def _suggest(config: Config, findings: InspectionReport, *, shareable: bool) -> dict[str, int]:
    step = statistics.median(findings.step_seconds)
    workers = envs = 1
    if shareable:
        workers = linux.cores()
        if findings.cpu_share < 0.3:  # it mostly waits, though its simulator may be using the core
            workers *= 4
        if step < 3e-4:  # sharing a forward pass pays only beside a cheap step
            envs = 8
    longest = max(findings.step_seconds + findings.reset_seconds)
    settings = {"workers": workers, "env_timeout": max(30, math.ceil(20 * longest))}
    if envs > config.envs_per_worker or (not shareable and config.envs_per_worker > 1):
        settings["envs_per_worker"] = envs
    return settings
