"""Plays whole episodes with fixed weights."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import channels_first
from a3c.errors import RunFailed, UsageError, import_extra
from a3c.policies.network_policy import NetworkPolicy
from a3c.storage.checkpoint import Checkpoint
from a3c.workers.envs.adapters import End, EnvAdapter, open_envs
from a3c.workers.envs.instance import EnvSetup, draw_seed, seed_globals
from a3c.workers.vitals import Phase, Vitals

MAX_STEPS = 30_000  # just over the longest Atari game
TRIES_PER_EPISODE = 10
FRAMES_PER_SECOND = 25
MAX_GIF_FRAMES = 1_000  # a gif is assembled in memory


@dataclass(frozen=True)
class EvaluationSpec:
    """Episode i is played from seed + i, so results do not depend on how episodes are shared out."""

    episodes: int
    seed: int = 0
    greedy: bool = True
    max_steps: int = MAX_STEPS
    video: Path | None = None


@dataclass(frozen=True)
class EpisodeResult:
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
    """Plays each episode to its end, so short ones are not favoured. One that its env loses is replayed."""
    vitals.enter(Phase.STARTING)
    policy = checkpoint.policy()
    rng = np.random.default_rng([spec.seed, worker])
    with open_envs(setup, 1, worker, rng, vitals) as envs, _camera(spec, envs) as record:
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
    policy: NetworkPolicy,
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
        outputs, state = policy.act(observations, state)
        distribution = policy.distribution(outputs, observations)
        rewards, endings = envs.step(distribution.mode() if spec.greedy else distribution.sample(rng))
        score += rewards[0]
        for ending in endings:
            if ending.env == 0:
                return None if ending.kind is End.NO_STEP else (score, length, False)
    return score, spec.max_steps, True


@contextmanager
def _camera(spec: EvaluationSpec, envs: EnvAdapter) -> Iterator[Callable[[], None]]:
    if spec.video is None:
        yield lambda: None
        return
    imageio, gif = import_extra("imageio.v2", "video"), spec.video.suffix.lower() == ".gif"
    options = (
        {"duration": 1000 / FRAMES_PER_SECOND, "loop": 0}
        if gif
        else {"fps": FRAMES_PER_SECOND, "macro_block_size": 2}
    )
    frames = 0
    with imageio.get_writer(spec.video, **options) as writer:

        def record() -> None:
            nonlocal frames
            if (frames := frames + 1) <= MAX_GIF_FRAMES or not gif:
                frame = envs.render()
                writer.append_data(_observed_image(envs) if frame is None else frame)

        yield record


def _observed_image(envs: EnvAdapter) -> Array:
    """The newest frame that the policy sees, for an env that draws nothing itself."""
    for leaf in envs.spaces.observations:
        if leaf.kind == "image":
            image = envs.buffer.arrays[leaf.name][0]
            planes = (image if channels_first(leaf.shape) else np.moveaxis(image, -1, -3)).reshape(
                leaf.input_shape
            )
            rgb = np.moveaxis(planes[[-3, -2, -1] if len(planes) % 3 == 0 else [-1] * 3], 0, -1)
            return np.asarray(np.clip(rgb * (255 / leaf.high[0]), 0, 255).astype(np.uint8))
    raise UsageError("--video needs an env with the render mode rgb_array, or with an image observation")
