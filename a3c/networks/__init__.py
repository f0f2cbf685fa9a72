"""Builds the network that the settings ask for. Only a network that needs torch imports it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from a3c.config.settings import Config
from a3c.data.spaces import Leaf
from a3c.networks.architectures import choose_architecture
from a3c.networks.base import Network, OutputLayout
from a3c.networks.critic import Critic, CriticShape, NumpyCritic
from a3c.networks.numpy_mlp import NumpyNetwork

if TYPE_CHECKING:
    from a3c.networks.torch_network import TorchNetwork


def build_network(
    config: Config, inputs: Sequence[Leaf], outputs: OutputLayout, device: str = "cpu"
) -> Network:
    if _needs_torch(config, inputs, device):
        return build_torch_network(config, inputs, outputs, device)
    hidden = config.hidden if choose_architecture(config, inputs).hidden_layers else ()
    return NumpyNetwork(inputs, outputs, hidden, config.seed or 0)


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
        return NumpyCritic(inputs, shape, config.seed or 0)
    from a3c.networks.torch_critic import TorchCritic

    return TorchCritic(config, inputs, shape, device)


def _needs_torch(config: Config, inputs: Sequence[Leaf], device: str) -> bool:
    return config.asks_for_torch or device == "cuda" or any(leaf.kind == "image" for leaf in inputs)
