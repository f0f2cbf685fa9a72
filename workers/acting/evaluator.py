"""Plays whole episodes with fixed weights."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from a3c.errors import RunFailed, UsageError
from a3c.policies.acting import ActingPolicy
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.acting.video import recording
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.adapters.base import End, EnvAdapter
from a3c.workers.envs.instance import draw_seed, seed_globals
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.vitals import Phase, Vitals

MAX_STEPS = 30_000  # just over the longest Atari game
TRIES_PER_EPISODE = 10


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


def play(
    checkpoint: Checkpoint,
    setup: EnvSetup,
    spec: EvaluationSpec,
    worker: int,
    indices: Sequence[int],
    vitals: Vitals,
) -> Generator[EpisodeResult, None, None]:
    """Plays each episode to its end, so short ones are not favoured. One that its env loses is redone."""
    vitals.enter(Phase.STARTING)
    policy = checkpoint.policy()
    rng = np.random.default_rng([spec.seed, worker])
    with open_envs(setup, 1, worker, rng, vitals) as envs, recording(spec.video, envs) as record:
        if difference := envs.spaces.difference(policy.spaces):
            raise UsageError(f"this policy cannot act in {setup.config.env}: {difference}")
        for index in indices:
            rng, seed = np.random.default_rng(spec.seed + index), spec.seed + index
            for _ in range(TRIES_PER_EPISODE):
                seed_globals(rng)
                vitals.enter(Phase.STARTING)
                envs.restart(0, seed)
                if result := _episode(policy, envs, spec, rng, vitals, record):
                    yield EpisodeResult(index, *result)
                    break
                seed = draw_seed(rng)
            else:
                raise RunFailed(f"the env failed in each of {TRIES_PER_EPISODE} tries at episode {index}")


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
        rewards, endings = envs.step(actions)
        score += rewards[0]
        for ending in endings:
            if ending.env == 0:
                return None if ending.kind is End.NO_STEP else (score, length, False)
    return score, spec.max_steps, True
