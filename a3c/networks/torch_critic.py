"""The critics in torch, for images, a user's model, or a GPU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.spaces import Leaf
from a3c.networks import bodies
from a3c.networks.actor_critic import as_image, as_list, feature_widths
from a3c.networks.critic import Critic, CriticPass, CriticShape
from a3c.networks.torch_network import FlatModule, as_array, seeded_torch


class CriticModule(nn.Module):
    """One body for the observation, which the critics share, and then the layers of `NumpyCritic`."""

    def __init__(self, config: Config, leaves: Sequence[Leaf], shape: CriticShape) -> None:
        super().__init__()
        self._images = {leaf.name: leaf for leaf in leaves if leaf.kind == "image"}
        self.body = bodies.build_for(config, leaves, (), "norm-relu", shared=True)
        layers = shape.initial_layers(feature_widths(self.body, leaves)[-1], config.seed or 0)
        self.weights = nn.ParameterList(torch.from_numpy(weight) for weight, _ in layers)
        self.biases = nn.ParameterList(torch.from_numpy(bias) for _, bias in layers)
        self.eval()

    def forward(self, inputs: dict[str, Tensor], actions: Tensor) -> Tensor:
        images = {name: as_image(leaf, inputs[name]) for name, leaf in self._images.items()}
        features = as_list(self.body(inputs | images))[-1]  # of a pair, the second is for values
        x = torch.cat([features, actions], dim=1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                x = bodies.norm_relu(x)
            x = x @ weight + bias
        return x


class TorchCritic(FlatModule, Critic):
    """On vectors it has the parameters of `NumpyCritic`, name for name, so a run may change between them."""

    def __init__(
        self, config: Config, leaves: Sequence[Leaf], shape: CriticShape, device: str = "cpu"
    ) -> None:
        with seeded_torch((config.seed or 0) + 1):
            self.module = CriticModule(config, leaves, shape)
        super().__init__(self.module, device, self.module.body, leaves)

    def forward(self, inputs: Arrays, actions: Array, *, gradient: bool = True) -> CriticPass:
        taken = self._tensor(actions).float().requires_grad_(gradient)
        with torch.set_grad_enabled(gradient):
            quantiles = self.module(self._each(inputs), taken)

        def to_weights(d_quantiles: Array) -> Array:
            return self.layout.flatten(
                self._gradients([quantiles], [self._tensor(d_quantiles)], self._trained)
            )

        def to_actions(d_quantiles: Array) -> Array:
            return self._gradients([quantiles], [self._tensor(d_quantiles)], {"actions": taken})["actions"]

        return CriticPass(as_array(quantiles), to_weights, to_actions)
