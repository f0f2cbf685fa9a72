"""Builds one env and the network before a run starts, to learn their sizes and to refuse bad input early."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from a3c.config.for_hosts import UNKNOWN_ALGO
from a3c.data.spaces import Spaces
from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.env_process import EnvProcess, new_vitals, stop_all
from a3c.launch.processes.process import POLL_SECONDS, LauncherPipe, LogEntry, until_ended
from a3c.multiagent.choosing import actor_policy, check_supported
from a3c.transport import protocol
from a3c.transport.shared_memory import ModelSize
from a3c.workers.acting.teacher import Teacher
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.multiagent.opponents import opponent_for
from a3c.workers.vitals import Vitals, back_off

log = logging.getLogger(__name__)
Answer = TypeVar("Answer")
TRIES = 3


@dataclass(frozen=True)
class EnvInfo:
    """The spaces of the env, and the size and layout of the network that they lead to."""

    spaces: Spaces
    size: ModelSize
    network: str
    notes: list[str]


class KnownEnv(NamedTuple):
    """What was learned from an env that has been built already."""

    spaces: Spaces
    notes: list[str]


def describe_env(setup: EnvSetup, vitals: Vitals, known: KnownEnv | None = None) -> EnvInfo:
    config = setup.config
    if config.has_variants:
        known = _describe_variants(setup, vitals)
    elif not known or config.teacher or config.opponent:
        known = _describe_one(setup, vitals)
    spaces, notes = known
    if config.algo != UNKNOWN_ALGO:  # a host leaves this to its learner
        check_supported(config, spaces)
    size = (config.rollout + 1) * config.envs_per_worker * spaces.step_bytes
    if size > protocol.MAX_PAYLOAD_BYTES // 2:
        raise UsageError(
            f"a rollout would take {size >> 20} MB, over the limit of {protocol.MAX_PAYLOAD_BYTES >> 21} MB; "
            "lower --rollout or --envs-per-worker"
        )
    policy = actor_policy(config, spaces)
    return EnvInfo(spaces, ModelSize.of(policy), str(policy.layout), notes)


def _describe_one(setup: EnvSetup, vitals: Vitals) -> KnownEnv:
    with open_envs(setup, 1, 0, np.random.default_rng(setup.config.seed), vitals) as envs:
        if setup.config.teacher and not (setup.stage or envs.spaces.groups):
            Teacher(setup.config.teacher, envs.spaces).step(envs.buffer.arrays, None, None)
        if envs.spaces.groups and (opponent := opponent_for(setup.config, envs.spaces)):
            opponent.step(envs.buffer.arrays, None, np.random.default_rng(0))  # so that a mistake shows now
        return KnownEnv(envs.spaces, envs.pool.instances[0].notes(envs.spaces))


def _describe_variants(setup: EnvSetup, vitals: Vitals) -> KnownEnv:
    """Builds each, so that a mistake in the last stage shows now, and not after hours."""
    config, found = setup.config, []
    for stage, task in config.variant_indices():
        name = config.variant_name(stage, task)
        try:
            found.append(_describe_one(setup.variant(stage, task), vitals))
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from error
        if difference := found[-1].spaces.difference(found[0].spaces, any_version=True):
            raise UsageError(f"{name} has other spaces than {config.variant_name(0, 0)}: {difference}")
    versions = dict.fromkeys(each.spaces.version for each in found if each.spaces.version)
    return found[0]._replace(spaces=dataclasses.replace(found[0].spaces, version=", ".join(versions)))


def probe(
    setup: EnvSetup, check_stop: Callable[[], None], known: KnownEnv | None = None, *, env_has_worked: bool
) -> EnvInfo:
    """`describe_env` in a process of its own."""
    patience = setup.config.patience if env_has_worked else 0.0
    return ask_env_process(setup, EnvInfo, functools.partial(_send_description, known), check_stop, patience)


def ask_env_process(
    setup: EnvSetup,
    kind: type[Answer],
    target: Callable[[LauncherPipe, Vitals, EnvSetup], None],
    check_stop: Callable[[], None],
    patience: float = 0.0,
) -> Answer:
    """The last `kind` that `target` sends. Its process is gone, simulators and all, when this returns."""
    began, tries = time.monotonic(), 0
    while True:
        tries += 1
        child, events = EnvProcess(setup, new_vitals(), target, setup), []
        try:
            child.release()
            for _, received in until_ended([child], check_stop):
                events += received
                for event in received:
                    if isinstance(event, LogEntry) and event.level == logging.INFO:
                        log.info("%s", event.text)
        finally:
            stop_all([child])
        child.kill_and_wait()
        if answers := [event for event in events if isinstance(event, kind)]:
            if child.ended_by_itself:
                cause = child.cause_of_death()
                log.warning("the env %s", cause.text, extra={"details": cause.details})
            return answers[-1]
        cause = child.cause_of_death()
        if cause.kind is UsageError:
            raise UsageError(cause.text)
        limit = f" for --patience {patience:g} s" if patience else ""
        if tries >= TRIES and time.monotonic() - began >= patience:
            raise RunFailed(f"starting the env failed{limit}: it {cause}")
        log.warning(
            "starting the env %s; trying again%s", cause.text, limit, extra={"details": cause.details}
        )
        again_at = time.monotonic() + back_off(tries)
        while time.monotonic() < again_at:
            check_stop()
            time.sleep(POLL_SECONDS)


def _send_description(known: KnownEnv | None, pipe: LauncherPipe, vitals: Vitals, setup: EnvSetup) -> None:
    pipe.send(describe_env(setup, vitals, known))
