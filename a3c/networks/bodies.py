"""The built-in torch bodies. Like a user's own model, each takes inputs by name and gives features."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from a3c import references
from a3c.config.settings import Config
from a3c.data.spaces import Leaf
from a3c.errors import UsageError
from a3c.networks.activations import NORM_EPSILON
from a3c.networks.architectures import Architecture, Convolutions, choose_architecture
from a3c.networks.base import HIDDEN_GAIN

Shapes = dict[str, tuple[int, ...]]


def norm_relu(x: Tensor) -> Tensor:
    return torch.relu(x * torch.rsqrt(x.square().mean(dim=-1, keepdim=True) + NORM_EPSILON))


# The same as those in networks/activations.py.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh, "norm-relu": norm_relu}


class Tower(nn.ModuleList):
    """Dense layers, each followed by the activation."""

    def __init__(self, widths: Sequence[int], activation: str) -> None:
        super().__init__(nn.Linear(n_in, n_out) for n_in, n_out in itertools.pairwise(widths))
        self._activation = activation

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = ACTIVATIONS[self._activation](layer(x))
        return x


class Dense(nn.Module):
    """Dense layers over all inputs: a tower each for policy and value, unless they must share features."""

    def __init__(self, shapes: Shapes, hidden: Sequence[int], activation: str, *, shared: bool) -> None:
        super().__init__()
        widths = [sum(map(math.prod, shapes.values())), *hidden]
        self.policy = Tower(widths, activation)
        self.value = None if shared else Tower(widths, activation)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor | tuple[Tensor, Tensor]:
        x = torch.cat([part.flatten(1) for part in inputs.values()], dim=1)
        return self.policy(x) if self.value is None else (self.policy(x), self.value(x))


class Visual(nn.Module):
    """An encoder per image, beside one tower for whatever else is observed."""

    def __init__(
        self, shapes: Shapes, architecture: Architecture, hidden: Sequence[int], activation: str
    ) -> None:
        super().__init__()
        self._images = [name for name, shape in shapes.items() if len(shape) == 3]
        self._vectors: Shapes = {name: shape for name, shape in shapes.items() if len(shape) == 1}
        self.images = nn.ModuleList(_encoder(shapes[name], architecture) for name in self._images)
        self.vectors = Dense(self._vectors, hidden, activation, shared=True) if self._vectors else None

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        features = [encode(inputs[name]) for name, encode in zip(self._images, self.images, strict=True)]
        if self.vectors is not None:
            features.append(self.vectors({name: inputs[name] for name in self._vectors}))
        return torch.cat(features, dim=1)


class Residual(nn.Module):
    """Two convolutions, whose result is added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, x: Tensor) -> Tensor:
        return x.add(self.branch(x))


def build_for(
    config: Config, inputs: Sequence[Leaf], hidden: Sequence[int], activation: str, *, shared: bool
) -> nn.Module:
    """The user's model if there is one, else the built-in body that `--network` names."""
    shapes = {leaf.name: leaf.input_shape for leaf in inputs}
    if config.model:
        model = references.resolve(config.model)(shapes)
        if not isinstance(model, nn.Module):
            raise UsageError(f"{config.model} returned a {type(model).__name__}, not an nn.Module")
        return model
    body = _built_in(shapes, choose_architecture(config, inputs), hidden, activation, shared=shared)
    _initialize(body)
    return body


def _built_in(
    shapes: Shapes, architecture: Architecture, hidden: Sequence[int], activation: str, *, shared: bool
) -> nn.Module:
    if architecture.encoders:
        return Visual(shapes, architecture, hidden, activation)
    return Dense(shapes, hidden if architecture.hidden_layers else (), activation, shared=shared)


def _initialize(body: nn.Module) -> None:
    # Orthogonal weights would compound through the residual blocks, so those keep torch's smaller default.
    kept = {layer for block in body.modules() if isinstance(block, Residual) for layer in block.branch}
    for layer in body.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer not in kept:
            nn.init.orthogonal_(layer.weight, HIDDEN_GAIN)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _encoder(shape: tuple[int, ...], architecture: Architecture) -> nn.Module:
    channels, side = shape[0], min(shape[1:])
    encoder = next(encoder for encoder in architecture.encoders if side >= encoder.min_side)
    if encoder.convolutions is None:
        layers = _residual_stack(channels)
    else:
        layers = _convolutions(channels, encoder.convolutions)
        rows, columns = (_unseen_padding(side, encoder.convolutions) for side in shape[1:])
        if architecture.pads and (rows or columns):
            layers.insert(0, nn.ZeroPad2d((0, columns, 0, rows)))
    flat = nn.Sequential(*layers)(torch.zeros(1, *shape)).numel()
    norm = [nn.LayerNorm(encoder.width)] if architecture.layer_norm else []
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat, encoder.width), *norm, nn.ReLU(inplace=True))


def _unseen_padding(side: int, plan: Convolutions) -> int:
    """How much longer a side must be for the last output to reach its end."""
    length = side
    for _, kernel, stride in plan:
        length = math.ceil((length - kernel) / stride) + 1
    for _, kernel, stride in reversed(plan):
        length = (length - 1) * stride + kernel
    return length - side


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
