"""Plays whole episodes with fixed weights."""

import functools
import itertools
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from a3c.arrays import Arrays
from a3c.demonstrations.trace_columns import flatten_info, observation_columns
from a3c.errors import UsageError
from a3c.journal.step import End
from a3c.multiagent.lineup import Lineup
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.acting.teacher import Teacher
from a3c.workers.acting.video import recording
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.envs.instance import draw_seed, seed_globals
from a3c.workers.envs.setup import EnvSetup
from a3c.workers.multiagent.match import Entrant, Match, Score
from a3c.workers.multiagent.opponents import opponent_for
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
    stage: int | None = None  # unset, the one that the checkpoint had reached
    task: int | None = None  # unset, all
    by_teacher: bool = False
    traced: bool = False
    agent: str | None = None  # of several, the agent or the policy to score; unset, all

    @property
    def player(self) -> str:
        if self.by_teacher:
            return "teacher's"
        return "greedy" if self.greedy else "sampled"


class TracedStep(NamedTuple):
    """One step in the env's own units: what the policy saw, what it did, and what came of it."""

    observation: Arrays
    action: list[float]
    reward: float
    end: End
    info: dict[str, float | str]


@dataclass(frozen=True)
class EpisodeResult:
    """One episode of an evaluation. `capped` says that it was stopped at `max_steps`."""

    index: int
    score: Score
    length: int
    capped: bool
    steps: list[TracedStep]  # empty unless they were asked for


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
    entrant, spaces = _entrant(checkpoint, setup, spec), checkpoint.spaces
    rng = np.random.default_rng([spec.seed, worker])
    with open_envs(setup, 1, worker, rng, vitals) as envs, recording(spec.video, envs, entrant) as record:
        if difference := envs.spaces.difference(spaces, any_version=checkpoint.config.has_variants):
            raise UsageError(f"this policy cannot act in {setup.config.simulator}: {difference}")
        for index, failed in tries.items():
            for attempt in itertools.count(failed):
                seed = spec.seed + index
                if attempt:
                    seed = draw_seed(np.random.default_rng([seed, attempt]))
                seed_globals(rng := np.random.default_rng(seed))
                vitals.enter(Phase.STARTING)
                envs.restart(0, seed)
                entrant.policy.reset(range(envs.count))
                entrant.begin(index, rng)
                if result := _episode(entrant, envs, spec, rng, vitals, record):
                    yield EpisodeResult(index, *result)
                    break
                yield FailedTry(index)


def _entrant(checkpoint: Checkpoint, setup: EnvSetup, spec: EvaluationSpec) -> Entrant:
    teacher, spaces = checkpoint.config.teacher, checkpoint.spaces
    if teacher and spec.by_teacher:
        return Entrant(Teacher(teacher, spaces), spaces)
    policy = checkpoint.whole_policy()
    if isinstance(policy, Lineup):
        return Match(policy, opponent_for(setup.config, spaces), spec.agent)
    return Entrant(policy, spaces)


def _episode(
    entrant: Entrant,
    envs: EnvAdapter,
    spec: EvaluationSpec,
    rng: np.random.Generator,
    vitals: Vitals,
    record: Callable[[], None],
) -> tuple[Score, int, bool, list[TracedStep]] | None:
    """Follows the first env only: a factory's vector env may have more."""
    observations, state, score = envs.buffer.arrays, None, 0.0
    steps: list[TracedStep] = []
    traced = observation_columns(envs.spaces) if spec.traced else {}
    for length in range(1, spec.max_steps + 1):
        vitals.enter(Phase.SIMULATOR)
        record()
        actions, _, state = entrant.policy.step(observations, state, None if spec.greedy else rng)
        envs.record.ends.fill(End.NONE)
        seen = {name: observations[name][0].copy() for name in traced}
        info: dict[str, float | str] = {}
        if spec.traced:  # read at once, since an env may reuse its dict when it is reset
            envs.on_info = functools.partial(flatten_info, info)
        envs.step(actions)
        reward, end = float(envs.record.rewards[0]), End(envs.record.ends[0])
        score += reward
        if spec.traced:
            own = [number for leaf in envs.decoder.leaves for number in leaf(actions[:1]).flat]
            steps.append(TracedStep(seen, own, reward, end, info))
        if end in (End.TERMINATED, End.TRUNCATED):
            return entrant.score(score, envs.record.final_observations), length, False, steps
        if end:
            return None
    return entrant.score(score, observations), spec.max_steps, True, steps
