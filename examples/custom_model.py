"""Your own torch body: inputs by name in, `[N, width]` features out. a3c adds the heads and any memory.

cd examples && a3c train --env CartPole-v1 --model custom_model:Gated
"""

import math

import torch
from torch import Tensor, nn


class Gated(nn.Module):
    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__()
        width = sum(math.prod(shape) for shape in shapes.values())
        self.policy, self.value = (
            nn.Sequential(nn.Linear(width, 128), nn.GLU(), nn.LayerNorm(64)) for _ in range(2)
        )

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        x = torch.cat([part.flatten(1) for part in inputs.values()], dim=1)
        return self.policy(x), self.value(x)  # or one tensor, for both heads to share
