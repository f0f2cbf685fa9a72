"""Chooses a network for the spaces and settings. Only a network that needs torch imports it."""

from typing import TYPE_CHECKING

from a3c import references
from a3c.config.settings import Config
from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.networks.base import Network, OutputLayout
from a3c.networks.numpy_mlp import NumpyNetwork
from a3c.policies.distributions import Gaussian
from a3c.policies.pixels import halved_leaf

if TYPE_CHECKING:
    from a3c.networks.torch_network import TorchNetwork


def build_network(config: Config, spaces: Spaces, device: str = "cpu") -> Network:
    if config.asks_for_torch or spaces.has_images or device == "cuda":
        return build_torch_network(config, spaces, device)
    hidden = () if config.network == "linear" else config.hidden
    return NumpyNetwork(spaces.observations, _head(config, spaces), hidden, config.seed or 0)


def build_torch_network(config: Config, spaces: Spaces, device: str = "cpu") -> "TorchNetwork":
    import torch

    from a3c.networks import bodies
    from a3c.networks.actor_critic import ActorCritic
    from a3c.networks.torch_network import TorchNetwork

    if device == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda: torch finds no GPU on this machine")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    leaves = [halved_leaf(leaf) if config.uses_fast_cnn else leaf for leaf in spaces.observations]
    shapes = {leaf.name: leaf.input_shape for leaf in leaves}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed or 0)
        if config.model:
            body = references.resolve(config.model)(shapes)
            if not isinstance(body, torch.nn.Module):
                raise UsageError(f"{config.model} returned a {type(body).__name__}, not an nn.Module")
        else:
            network = _body_name(config, spaces)
            body = bodies.build_body(shapes, network, config.hidden, shared=config.recurrent != "none")
            bodies.initialize(body)
        head = _head(config, spaces)
        standardized = config.uses_fast_cnn and config.normalize_observations
        module = ActorCritic(
            leaves, body, head, config.recurrent, config.recurrent_size, standardized=standardized
        )
    return TorchNetwork(module, device)


def _body_name(config: Config, spaces: Spaces) -> str:
    if config.network == "auto":
        return "cnn" if spaces.has_images else "mlp"
    if config.network not in ("mlp", "linear") and not spaces.has_images:
        found = "; ".join(map(str, spaces.observations))
        raise UsageError(f"--network {config.network} needs an image, but the env observes: {found}")
    return config.network


def _head(config: Config, spaces: Spaces) -> OutputLayout:
    log_sigma = Gaussian.unbounded(config.initial_sigma)
    return OutputLayout(sum(spaces.choices), spaces.continuous, config.sigma == "free", log_sigma)
