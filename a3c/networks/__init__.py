"""Builds the network that the settings ask for. Only a network that needs torch imports it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from a3c import references
from a3c.config.settings import Config
from a3c.data.spaces import Leaf
from a3c.errors import UsageError
from a3c.networks.architectures import choose_architecture
from a3c.networks.base import Network, OutputLayout
from a3c.networks.numpy_mlp import NumpyNetwork

if TYPE_CHECKING:
    from a3c.networks.torch_network import TorchNetwork


def build_network(
    config: Config, inputs: Sequence[Leaf], outputs: OutputLayout, device: str = "cpu"
) -> Network:
    has_images = any(leaf.kind == "image" for leaf in inputs)
    if config.asks_for_torch or has_images or device == "cuda":
        return build_torch_network(config, inputs, outputs, device)
    hidden = config.hidden if choose_architecture(config, inputs).hidden_layers else ()
    return NumpyNetwork(inputs, outputs, hidden, config.seed or 0)


def build_torch_network(
    config: Config, inputs: Sequence[Leaf], outputs: OutputLayout, device: str = "cpu"
) -> "TorchNetwork":
    import torch

    from a3c.networks import bodies
    from a3c.networks.actor_critic import ActorCritic
    from a3c.networks.torch_network import TorchNetwork

    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: torch finds no GPU on this machine")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    shapes = {leaf.name: leaf.input_shape for leaf in inputs}
    with torch.random.fork_rng(devices=[]):  # the seed must not disturb the caller's own random numbers
        torch.default_generator.manual_seed(config.seed or 0)
        if config.model:
            body = references.resolve(config.model)(shapes)
            if not isinstance(body, torch.nn.Module):
                raise UsageError(f"{config.model} returned a {type(body).__name__}, not an nn.Module")
        else:
            architecture = choose_architecture(config, inputs)
            body = bodies.build_body(shapes, architecture, config.hidden, shared=config.recurrent != "none")
            bodies.initialize(body)
        module = ActorCritic(inputs, body, outputs, config.recurrent, config.recurrent_size)
    return TorchNetwork(module, device)
