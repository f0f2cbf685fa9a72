"""Builds the network that the settings ask for. Only a network that needs torch imports it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from a3c.config.settings import Config
from a3c.data.spaces import Leaf
from a3c.kernels import networks as compiled
from a3c.networks.architectures import choose_architecture
from a3c.networks.base import Network, OutputLayout
from a3c.networks.critic import Critic, CriticShape, NumpyCritic
from a3c.networks.numpy_mlp import NumpyNetwork, Tower

if TYPE_CHECKING:
    from a3c.networks.torch_network import TorchNetwork


def build_network(
    config: Config, inputs: Sequence[Leaf], outputs: OutputLayout, device: str = "cpu"
) -> Network:
    if _needs_torch(config, inputs, device):
        return build_torch_network(config, inputs, outputs, device)
    hidden = config.hidden if choose_architecture(config, inputs).hidden_layers else ()
    is_compiled = compiled.suit([_width(inputs), *hidden, outputs.units])
    return NumpyNetwork(
        inputs, outputs, hidden, config.seed or 0, compiled.CompiledTower if is_compiled else Tower
    )


def build_torch_network(
    config: Config, inputs: Sequence[Leaf], outputs: OutputLayout, device: str = "cpu"
) -> "TorchNetwork":
    from a3c.networks import bodies
    from a3c.networks.actor_critic import ActorCritic
    from a3c.networks.torch_network import TorchNetwork, seeded_torch

    with seeded_torch(config.seed or 0):
        shared = config.recurrent != "none" or not outputs.has_value
        body = bodies.build_for(config, inputs, config.hidden, outputs.activation, shared=shared)
        module = ActorCritic(inputs, body, outputs, config.recurrent, config.recurrent_size)
    return TorchNetwork(module, device)


def build_critic(config: Config, inputs: Sequence[Leaf], shape: CriticShape, device: str) -> Critic:
    if not _needs_torch(config, inputs, device):
        is_compiled = compiled.suit([_width(inputs) + shape.action_size, *shape.hidden, shape.quantiles])
        return (compiled.CompiledCritic if is_compiled else NumpyCritic)(inputs, shape, config.seed or 0)
    from a3c.networks.torch_critic import TorchCritic

    return TorchCritic(config, inputs, shape, device)


def _width(inputs: Sequence[Leaf]) -> int:
    return sum(math.prod(leaf.input_shape) for leaf in inputs)


def _needs_torch(config: Config, inputs: Sequence[Leaf], device: str) -> bool:
    return config.asks_for_torch or device == "cuda" or any(leaf.kind == "image" for leaf in inputs)
