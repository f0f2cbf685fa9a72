"""The torch module around a body: image conversion, an optional recurrent core, and the two heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from a3c.data.spaces import Leaf, channels_first
from a3c.errors import UsageError
from a3c.networks.base import POLICY_GAIN, VALUE_GAIN, OutputLayout


class ActorCritic(nn.Module):
    """Turns a body's features into the policy's outputs and a value, through memory if it has any."""

    def __init__(
        self,
        leaves: Sequence[Leaf],
        body: nn.Module,
        layout: OutputLayout,
        recurrent: str = "none",
        size: int = 128,
    ) -> None:
        super().__init__()
        self._images = {leaf.name: leaf for leaf in leaves if leaf.kind == "image"}
        self.body, self.leaves = body, leaves
        widths = feature_widths(body, leaves)
        self.core: nn.Module | None = None
        self.state_size = {"none": 0, "gru": size, "lstm": 2 * size}[recurrent]
        if self.state_size:
            self.core = (nn.LSTMCell if recurrent == "lstm" else nn.GRUCell)(sum(widths), size)
            widths = [size]
        self.policy_head = _head(widths[0], layout.units, POLICY_GAIN)
        self.value_head = _head(widths[-1], layout.values, VALUE_GAIN) if layout.has_value else None
        initial = torch.from_numpy(layout.initial_outputs()).float()
        self.policy_head.bias.data.copy_(initial[: layout.units])
        self.log_sigma = nn.Parameter(initial[layout.units :].clone()) if layout.free else None
        self.eval()  # acting and learning must see one function, so dropout stays off

    def forward(
        self, inputs: dict[str, Tensor], state: Tensor | None = None, ends: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Outputs, values and states. With `ends`, rows are T steps of B sequences, else one step each."""
        images = {name: as_image(leaf, inputs[name]) for name, leaf in self._images.items()}
        features = as_list(self.body(inputs | images))
        states = features[0][:, :0]
        if self.core is not None:
            states = self._unroll(self.core, torch.cat(features, dim=1), state, ends)
            features = [states[:, : self.policy_head.in_features]]
        outputs = self.policy_head(features[0])
        if self.log_sigma is not None:
            outputs = torch.cat([outputs, self.log_sigma.expand(outputs.shape[0], -1)], dim=1)
        if self.value_head is None:
            return outputs, torch.zeros_like(outputs[:, 0]), states
        return outputs, self.value_head(features[-1]).squeeze(1), states

    def _unroll(self, core: nn.Module, x: Tensor, state: Tensor | None, ends: Tensor | None) -> Tensor:
        state = x.new_zeros(x.shape[0], self.state_size) if state is None else state
        if ends is None:
            return _step(core, x, state)
        states = []
        for step, ended in zip(x.reshape(*ends.shape, -1), ends, strict=True):
            states.append(_step(core, step, state))
            state = states[-1] * ~ended[:, None]
        return torch.cat(states)


def _step(core: nn.Module, x: Tensor, state: Tensor) -> Tensor:
    if isinstance(core, nn.LSTMCell):  # our state is its hidden state and its cell state, side by side
        return torch.cat(core(x, state.chunk(2, dim=1)), dim=1)
    after: Tensor = core(x, state)
    return after


def as_image(leaf: Leaf, batch: Tensor) -> Tensor:
    """Float `[N, C, H, W]`, channels-last for the convolutions' speed. Raw pixels go from 0 to 1."""
    if not channels_first(leaf.shape):
        batch = batch.movedim(-1, -3)
    pixels = batch.reshape(-1, *leaf.input_shape).permute(0, 2, 3, 1).contiguous().float()
    if leaf.high[0] != 1:
        pixels = pixels * (1 / leaf.high[0])
    return pixels.permute(0, 3, 1, 2)


def _head(n_in: int, n_out: int, gain: float) -> nn.Linear:
    layer = nn.Linear(n_in, n_out)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def as_list(features: Tensor | tuple[Tensor, Tensor]) -> list[Tensor]:
    return list(features) if isinstance(features, tuple | list) else [features]


def sample_inputs(leaves: Sequence[Leaf], device: torch.device) -> dict[str, Tensor]:
    """Two random rows of what a body takes."""
    inputs = {}
    for leaf in leaves:
        layout = torch.channels_last if leaf.kind == "image" else torch.contiguous_format
        inputs[leaf.name] = torch.rand(2, *leaf.input_shape).to(device, memory_format=layout)
    return inputs


def feature_widths(body: nn.Module, leaves: Sequence[Leaf]) -> list[int]:
    """Runs the body once, in the mode that it came in, and refuses one that breaks the contract."""
    before = {name: buffer.clone() for name, buffer in body.named_buffers()}
    inputs = sample_inputs(leaves, torch.device("cpu"))
    try:
        features = as_list(body(inputs))
    except Exception as error:
        shapes = {name: list(tensor.shape) for name, tensor in inputs.items()}
        raise UsageError(f"the model fails on the inputs {shapes}: {error!r}") from error
    if len(features) > 2 or not all(isinstance(x, Tensor) and x.ndim == 2 and len(x) == 2 for x in features):
        raise UsageError("the model must return [N, width] features, or a pair of them for policy and value")
    for name, buffer in body.named_buffers():
        if name not in before or not torch.equal(buffer, before[name]):
            raise UsageError(
                f"the model's buffer {name!r} changes as it runs, which actors cannot share; "
                "use LayerNorm or GroupNorm, or freeze that layer with .eval()"
            )
    return [x.shape[1] for x in features]
