"""Records an evaluation as a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from a3c.arrays import Array
from a3c.data.spaces import channels_first
from a3c.errors import UsageError, import_extra
from a3c.workers.envs.adapters.base import EnvAdapter

FRAMES_PER_SECOND = 25
MAX_GIF_FRAMES = 1_000  # a gif is assembled in memory
GIF_OPTIONS = {"duration": 1000 / FRAMES_PER_SECOND, "loop": 0}
MP4_OPTIONS = {"fps": FRAMES_PER_SECOND, "macro_block_size": 2}


@contextmanager
def recording(path: Path | None, envs: EnvAdapter) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the first env's present frame. Without a path, it does nothing."""
    if path is None:
        yield lambda: None
        return
    imageio, is_gif, frames = import_extra("imageio.v2", "video"), path.suffix.lower() == ".gif", 0
    with imageio.get_writer(path, **(GIF_OPTIONS if is_gif else MP4_OPTIONS)) as writer:

        def record() -> None:
            nonlocal frames
            frames += 1
            if is_gif and frames > MAX_GIF_FRAMES:
                return
            frame = envs.render()
            writer.append_data(_observed_image(envs) if frame is None else frame)

        yield record


def _observed_image(envs: EnvAdapter) -> Array:
    """The newest frame that the policy sees, for an env that draws nothing itself."""
    for leaf in envs.spaces.observations:
        if leaf.kind == "image":
            image = envs.buffer.arrays[leaf.name][0]
            if not channels_first(leaf.shape):
                image = np.moveaxis(image, -1, -3)
            planes = image.reshape(leaf.input_shape)
            in_colour = len(planes) % 3 == 0
            rgb = np.moveaxis(planes[[-3, -2, -1] if in_colour else [-1, -1, -1]], 0, -1)
            return np.asarray(np.clip(rgb * (255 / leaf.high[0]), 0, 255).astype(np.uint8))
    raise UsageError("--video needs an env with the render mode rgb_array, or with an image observation")
