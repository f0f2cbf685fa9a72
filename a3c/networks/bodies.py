"""The built-in torch bodies. Like a user's own model, each takes inputs by name and gives features."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from a3c.networks.base import HIDDEN_GAIN

Shapes = dict[str, tuple[int, ...]]
Convolutions = Sequence[tuple[int, int, int]]  # channels, kernel, stride

NATURE: Convolutions = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
A3C_PAPER: Convolutions = ((16, 8, 4), (32, 4, 2))  # Mnih et al. 2016
FAST: Convolutions = ((16, 6, 3), (32, 3, 2))  # sized for 42x42 frames on a CPU
FOR_SMALL_IMAGES: Convolutions = ((16, 3, 2), (32, 3, 1))


class Tower(nn.ModuleList):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(nn.Linear(n_in, n_out) for n_in, n_out in itertools.pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = torch.tanh(layer(x))
        return x


class Dense(nn.Module):
    """Tanh layers over all inputs: a tower each for policy and value, unless they must share features."""

    def __init__(self, shapes: Shapes, hidden: Sequence[int], *, shared: bool) -> None:
        super().__init__()
        widths = [sum(map(math.prod, shapes.values())), *hidden]
        self.policy = Tower(widths)
        self.value = None if shared else Tower(widths)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor | tuple[Tensor, Tensor]:
        x = torch.cat([part.flatten(1) for part in inputs.values()], dim=1)
        return self.policy(x) if self.value is None else (self.policy(x), self.value(x))


class Visual(nn.Module):
    """An encoder per image, beside one tower for whatever else is observed."""

    def __init__(self, shapes: Shapes, network: str, hidden: Sequence[int]) -> None:
        super().__init__()
        self._images = [name for name, shape in shapes.items() if len(shape) == 3]
        self._vectors: Shapes = {name: shape for name, shape in shapes.items() if len(shape) == 1}
        self.images = nn.ModuleList(_encoder(shapes[name], network) for name in self._images)
        self.vectors = Dense(self._vectors, hidden, shared=True) if self._vectors else None

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        features = [encode(inputs[name]) for name, encode in zip(self._images, self.images, strict=True)]
        if self.vectors is not None:
            features.append(self.vectors({name: inputs[name] for name in self._vectors}))
        return torch.cat(features, dim=1)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, x: Tensor) -> Tensor:
        return x.add(self.branch(x))


def build_body(shapes: Shapes, network: str, hidden: Sequence[int], *, shared: bool) -> nn.Module:
    if network in ("mlp", "linear"):
        return Dense(shapes, hidden if network == "mlp" else (), shared=shared)
    return Visual(shapes, network, hidden)


def initialize(body: nn.Module) -> None:
    # Orthogonal weights would compound through the residual blocks, so those keep torch's smaller default.
    kept = {layer for block in body.modules() if isinstance(block, Residual) for layer in block.branch}
    for layer in body.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer not in kept:
            nn.init.orthogonal_(layer.weight, HIDDEN_GAIN)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _encoder(shape: tuple[int, ...], network: str) -> nn.Module:
    channels, side = shape[0], min(shape[1:])
    if network == "resnet":
        layers, width = _residual_stack(channels), 256
    elif network == "cnn" and side >= 36:
        layers, width = _convolutions(channels, NATURE), 512
    elif network == "cnn-fast" and side >= 20:
        layers, width = _convolutions(channels, FAST), 256
    else:  # the papers' strides would leave nothing of a small image
        layers, width = _convolutions(channels, A3C_PAPER if side >= 20 else FOR_SMALL_IMAGES), 256
    flat = nn.Sequential(*layers)(torch.zeros(1, *shape)).numel()
    # Standardised pixels jump when a scene first changes, and the norm keeps that from reaching the heads.
    norm = [nn.LayerNorm(width)] if network == "cnn-fast" else []
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat, width), *norm, nn.ReLU(inplace=True))


def _convolutions(channels: int, plan: Convolutions) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width, kernel, stride in plan:
        layers += [nn.Conv2d(channels, width, kernel, stride), nn.ReLU(inplace=True)]
        channels = width
    return layers


def _residual_stack(channels: int) -> list[nn.Module]:
    """Espeholt et al. 2018, figure 3."""
    layers: list[nn.Module] = []
    for n_in, n_out in itertools.pairwise((channels, 16, 32, 32)):
        layers += [
            nn.Conv2d(n_in, n_out, 3, padding=1),
            nn.MaxPool2d(3, 2, 1),
            Residual(n_out),
            Residual(n_out),
        ]
    return [*layers, nn.ReLU()]
