"""What each choice of `--network` stands for. This needs no torch, so that a NumPy actor can read it too."""

from collections.abc import Sequence
from typing import NamedTuple

from a3c.config.settings import Config
from a3c.data.spaces import Leaf
from a3c.errors import UsageError

Convolutions = Sequence[tuple[int, int, int]]  # channels, kernel, stride


class Encoder(NamedTuple):
    """Convolutions and then one dense layer, for images of at least `min_side` pixels a side."""

    convolutions: Convolutions | None  # None for IMPALA's residual stack
    width: int
    min_side: int = 0


class Architecture(NamedTuple):
    """How a network takes its inputs, and what it does with them."""

    encoders: tuple[Encoder, ...] = ()  # an image gets the first that fits; with none, it is flattened
    hidden_layers: bool = True
    layer_norm: bool = False  # after each encoder
    image_transforms: tuple[str, ...] = ()  # see policies/transforms.py
    pads: bool = False  # the image, where the strides would leave its last rows or columns unseen


NATURE = Encoder(((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512, min_side=36)  # Mnih et al. 2015
A3C_PAPER = Encoder(((16, 8, 4), (32, 4, 2)), 256, min_side=20)  # Mnih et al. 2016
FAST = Encoder(((16, 6, 3), (32, 3, 2)), 256, min_side=20)  # sized for 42x42 frames on a CPU
TINY = Encoder(((16, 3, 2), (32, 3, 1)), 256)  # the papers' strides would leave nothing of a small image

ARCHITECTURES = {
    "mlp": Architecture(),
    "linear": Architecture(hidden_layers=False),
    "cnn": Architecture((NATURE, A3C_PAPER, TINY)),
    "cnn-small": Architecture((A3C_PAPER, TINY)),
    # Standardised pixels jump when a scene first changes, and the norm keeps that from reaching the heads.
    "cnn-fast": Architecture((FAST, TINY), layer_norm=True, image_transforms=("halve", "standardize")),
    "resnet": Architecture((Encoder(None, 256),)),
}
# For an image of which nothing is known: a camera's, a grid of small codes, or a field in any units.
ANY_IMAGE = ARCHITECTURES["cnn"]._replace(
    layer_norm=True, image_transforms=("standardize in any units",), pads=True
)


def choose_architecture(config: Config, observations: Sequence[Leaf]) -> Architecture:
    if config.model:  # a user's model gets images at their full size, from 0 to 1
        return Architecture()
    has_images = any(leaf.kind == "image" for leaf in observations)
    if config.network == "auto":
        if not has_images:
            return ARCHITECTURES["mlp"]
        return ARCHITECTURES["cnn"] if config.input_rules == 1 else ANY_IMAGE
    if ARCHITECTURES[config.network].encoders and not has_images:
        found = "; ".join(map(str, observations))
        raise UsageError(f"--network {config.network} needs an image, but the env observes: {found}")
    return ARCHITECTURES[config.network]
