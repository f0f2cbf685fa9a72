"""Models as users write them."""

import torch
from torch import nn


class Body(nn.Module):
    def __init__(self, shapes, *layers):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(shapes["observation"][0], 6), *layers)

    def forward(self, inputs):
        return self.layers(inputs["observation"])


def plain(shapes):
    return Body(shapes, nn.ReLU(inplace=True), nn.Dropout(0.5), nn.Linear(6, 5, bias=False), nn.Tanh())


def awkward(shapes):
    """A frozen layer, two layers with one weight, and buffers, one of which differs in every process."""
    body = Body(shapes, nn.Tanh(), nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6), nn.BatchNorm1d(6).eval())
    body.layers[0].requires_grad_(False)
    body.layers[4].weight = body.layers[2].weight
    body.layers[5].running_mean.normal_(generator=torch.Generator().manual_seed(torch.seed() % 1000))
    return body


def batch_norm(shapes):
    return Body(shapes, nn.BatchNorm1d(6))


def layer_norm(shapes):
    return Body(shapes, nn.LayerNorm(6))


def three_dimensional(shapes):
    return Body(shapes, nn.Unflatten(1, (2, 3)))


class Brightness(nn.Module):
    def __init__(self, shapes):
        super().__init__()

    def forward(self, inputs):
        return inputs["observation"].mean(dim=(2, 3))


class WithLstm(nn.Module):
    """Reads the observation as a sequence, after scaling it by a tensor that is not a buffer."""

    def __init__(self, shapes):
        super().__init__()
        self.scale = torch.full(shapes["observation"], 2.0)
        self.lstm = nn.LSTM(1, 16, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, inputs):
        return self.lstm((inputs["observation"] * self.scale)[..., None])[0][:, -1]


class CpuOnly(Body):
    def forward(self, inputs):
        return super().forward(inputs) + torch.ones(6)
