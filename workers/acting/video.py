"""Records an evaluation as a video."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Spaces, channels_first
from a3c.errors import UsageError, import_extra
from a3c.workers.envs.adapters.base import EnvAdapter
from a3c.workers.multiagent.match import Entrant

DEFAULT_FRAME_RATE = 25
MAX_GIF_FRAME_RATE = 50  # viewers slow a faster gif down to 10 frames a second
MAX_GIF_FRAMES = 1_000  # a gif is assembled in memory


@contextmanager
def recording(path: Path | None, envs: EnvAdapter, entrant: Entrant) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the first env's present frame. Without a path, it does nothing."""
    if path is None:
        yield lambda: None
        return
    rate = envs.pool.instances[0].env.metadata.get("render_fps") or DEFAULT_FRAME_RATE
    every, most, options = 1, math.inf, {"fps": rate, "macro_block_size": 2}
    if path.suffix.lower() == ".gif":
        every, most = math.ceil(rate / MAX_GIF_FRAME_RATE), MAX_GIF_FRAMES
        options = {"duration": 1000 * every / rate, "loop": 0}
    steps = itertools.count()
    with import_extra("imageio.v2", "video").get_writer(path, **options) as writer:

        def record() -> None:
            frames, steps_since_frame = divmod(next(steps), every)
            if steps_since_frame or frames >= most:
                return
            frame = envs.render()
            writer.append_data(_observed_image(*entrant.view(envs.buffer.arrays)) if frame is None else frame)

        yield record


def _observed_image(spaces: Spaces, observations: Arrays) -> Array:
    """The newest frame that the policy sees, for an env that draws nothing itself."""
    for leaf in spaces.observations:
        if leaf.kind == "image":
            image = observations[leaf.name][0]
            if not channels_first(leaf.shape):
                image = np.moveaxis(image, -1, -3)
            planes = image.reshape(leaf.input_shape)
            in_colour = len(planes) % 3 == 0
            rgb = np.moveaxis(planes[[-3, -2, -1] if in_colour else [-1, -1, -1]], 0, -1)
            return np.asarray(np.clip(rgb * (255 / leaf.high[0]), 0, 255).astype(np.uint8))
    raise UsageError("--video needs an env with the render mode rgb_array, or with an image observation")
