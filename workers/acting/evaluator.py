"""Plays whole episodes with fixed weights."""

import itertools
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from a3c.errors import UsageError
from a3c.journal.step import End
from a3c.policies.acting import ActingPolicy
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.acting.video import recording
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.envs.instance import draw_seed, seed_globals
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase, Vitals

MAX_STEPS = 30_000  # just over the longest Atari game


@dataclass(frozen=True)
class EvaluationSpec:
    """What to play. Episode i starts from seed + i, so results do not depend on who plays which."""

    episodes: int
    seed: int = 0
    greedy: bool = True
    max_steps: int = MAX_STEPS
    video: Path | None = None


@dataclass(frozen=True)
class EpisodeResult:
    """One episode of an evaluation. `capped` says that it was stopped at `max_steps`."""

    index: int
    score: float
    length: int
    capped: bool


@dataclass(frozen=True)
class FailedTry:
    """The env failed in a try at an episode."""

    index: int


def play(
    checkpoint: Checkpoint,
    setup: EnvSetup,
    spec: EvaluationSpec,
    worker: int,
    tries: Mapping[int, int],
    vitals: Vitals,
) -> Generator[EpisodeResult | FailedTry, None, None]:
    """Plays each episode to its end, so short ones are not favoured. One that fails is tried with a new seed.

    `tries` has the index of each episode to play, and how often it has failed already.
    """
    vitals.enter(Phase.STARTING)
    policy = checkpoint.policy()
    rng = np.random.default_rng([spec.seed, worker])
    with open_envs(setup, 1, worker, rng, vitals) as envs, recording(spec.video, envs) as record:
        if difference := envs.spaces.difference(policy.spaces):
            raise UsageError(f"this policy cannot act in {setup.config.simulator}: {difference}")
        for index, failed in tries.items():
            for attempt in itertools.count(failed):
                seed = spec.seed + index
                if attempt:
                    seed = draw_seed(np.random.default_rng([seed, attempt]))
                seed_globals(rng := np.random.default_rng(seed))
                vitals.enter(Phase.STARTING)
                envs.restart(0, seed)
                if result := _episode(policy, envs, spec, rng, vitals, record):
                    yield EpisodeResult(index, *result)
                    break
                yield FailedTry(index)


def _episode(
    policy: ActingPolicy,
    envs: EnvAdapter,
    spec: EvaluationSpec,
    rng: np.random.Generator,
    vitals: Vitals,
    record: Callable[[], None],
) -> tuple[float, int, bool] | None:
    """Follows the first env only: a factory's vector env may have more."""
    observations, state, score = envs.buffer.arrays, None, 0.0
    for length in range(1, spec.max_steps + 1):
        vitals.enter(Phase.SIMULATOR)
        record()
        actions, _, state = policy.step(observations, state, None if spec.greedy else rng)
        envs.record.ends.fill(End.NONE)
        envs.step(actions)
        score += float(envs.record.rewards[0])
        if end := envs.record.ends[0]:
            return (score, length, False) if end in (End.TERMINATED, End.TRUNCATED) else None
    return score, spec.max_steps, True
