"""Builds one env and the network before a run starts, to learn their sizes and to refuse bad input early."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from a3c.data.spaces import Spaces
from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.env_process import EnvProcess, new_vitals, stop_all
from a3c.launch.processes.process import LauncherPipe, until_ended
from a3c.policies.network_policy import NetworkPolicy
from a3c.transport import protocol
from a3c.transport.shared_memory import ModelSize
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Vitals

log = logging.getLogger(__name__)
TRIES = 3


@dataclass(frozen=True)
class EnvInfo:
    """The spaces of the env, and the size and layout of the network that they lead to."""

    spaces: Spaces
    size: ModelSize
    network: str


def describe_env(setup: EnvSetup, vitals: Vitals) -> EnvInfo:
    config = setup.config
    with open_envs(setup, 1, 0, np.random.default_rng(config.seed), vitals) as envs:
        spaces = envs.spaces
    step_bytes = sum(array.nbytes for array in spaces.allocate(1).values()) + 4 * spaces.action_size + 16
    if (size := (config.rollout + 1) * config.envs_per_worker * step_bytes) > protocol.MAX_PAYLOAD_BYTES // 2:
        raise UsageError(
            f"a rollout would take {size >> 20} MB, over the limit of {protocol.MAX_PAYLOAD_BYTES >> 21} MB; "
            "lower --rollout or --envs-per-worker"
        )
    policy = NetworkPolicy(config, spaces)
    return EnvInfo(spaces, ModelSize.of(policy), str(policy.layout))


def probe(setup: EnvSetup, check_stop: Callable[[], None]) -> EnvInfo:
    """`describe_env` in a process of its own, which is gone, simulators and all, before any worker starts."""
    for tries_left in reversed(range(TRIES)):
        child, events = EnvProcess(setup, new_vitals(), _send_description, setup), []
        try:
            child.release()
            for _, received in until_ended([child], check_stop):
                events += received
        finally:
            stop_all([child])
        child.kill_and_wait()
        if info := next((event for event in events if isinstance(event, EnvInfo)), None):
            return info
        cause = child.cause_of_death()
        if cause.kind is UsageError:
            raise UsageError(cause.text)
        if tries_left:
            log.warning("starting the env %s; trying again", cause.text)
    raise RunFailed(f"starting the env {cause}")


def _send_description(pipe: LauncherPipe, vitals: Vitals, setup: EnvSetup) -> None:
    pipe.send(describe_env(setup, vitals))
