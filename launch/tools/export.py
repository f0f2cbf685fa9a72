"""`a3c export`: the greedy policy as one ONNX file, from raw observations to the env's own actions."""

import contextlib
import io
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from a3c.data.actions import ActionDecoder, LeafDecoder
from a3c.data.spaces import MASK, Leaf
from a3c.errors import RunFailed, UsageError, import_extra
from a3c.networks import build_torch_network
from a3c.policies.distributions import MASKED_LOGIT, MAX_MEAN
from a3c.policies.normalize import OBSERVATION_CLIP, one_hot_offsets
from a3c.policies.pixels import halve, halved_leaf
from a3c.storage.checkpoint import Checkpoint
from a3c.storage.files import write_atomically

STATE = "recurrent_state"


class ExportedPolicy(nn.Module):
    """`Agent.act` in torch. An analytic network's weights fit its torch twin name for name."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        policy = checkpoint.policy()
        twin = build_torch_network(checkpoint.config, checkpoint.spaces)
        twin.load(policy.network.parameters)
        self.network = twin.module
        self._spaces, self._affine = policy.spaces, policy.normalizer.affine
        self._bounded, self._halved = policy.spaces.bounded, policy.normalizer.halved
        self._decoders = ActionDecoder(policy.spaces).leaves
        self.examples = {name: torch.from_numpy(array) for name, array in policy.spaces.allocate(2).items()}
        self.outputs = [".".join(map(str, ("action", *leaf.path))) for leaf in policy.spaces.actions]
        if twin.state_size:
            self.examples[STATE] = torch.zeros(2, twin.state_size)
            self.outputs.append(f"next_{STATE}")

    def forward(self, arrays: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        named = dict(zip(self.examples, arrays, strict=True))
        inputs = {leaf.name: self._input(leaf, named[leaf.name]) for leaf in self._spaces.observations}
        outputs, _, state = self.network(inputs, named.get(STATE))
        choices, continuous = self._spaces.choices, self._spaces.continuous
        logits, means, _ = outputs.split([sum(choices), continuous, continuous], dim=1)
        means = torch.where(torch.from_numpy(self._bounded), MAX_MEAN * torch.tanh(means / MAX_MEAN), means)
        if MASK in named:
            logits = torch.where(named[MASK], logits, MASKED_LOGIT)
        columns = (
            [part.argmax(dim=1, keepdim=True).double() for part in logits.split(choices, dim=1)]
            if choices
            else []
        )
        flat = torch.cat([*columns, means.double()] if continuous else columns, dim=1)
        actions = tuple(_decode(decoder, flat) for decoder in self._decoders)
        return (*actions, state) if STATE in named else actions

    def _input(self, leaf: Leaf, batch: Tensor) -> Tensor:
        if leaf.name in self._halved:
            leaf, batch = halved_leaf(leaf), halve(leaf, batch.float(), torch.add)
        if leaf.kind == "image" and leaf.name not in self._affine:
            return batch
        batch = batch.reshape(-1, leaf.size)
        if leaf.kind == "discrete":
            columns = batch.long() + torch.from_numpy(one_hot_offsets(leaf))
            return (columns[:, :, None] == torch.arange(leaf.input_shape[0])).float().sum(dim=1)
        if leaf.name in self._affine:
            mean, inverse = map(torch.from_numpy, self._affine[leaf.name])
            batch = (
                ((batch.to(mean.dtype) - mean) * inverse).float().clamp(-OBSERVATION_CLIP, OBSERVATION_CLIP)
            )
        return batch.reshape(-1, *leaf.shape) if leaf.kind == "image" else batch.float()


def export(checkpoint: Checkpoint, path: Path) -> list[str]:
    """Returns a line about each input and output of the file."""
    import_extra("onnxscript", "export")
    module = ExportedPolicy(checkpoint).eval()
    outputs = [f"{name}_out" if name in module.examples else name for name in module.outputs]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            program = torch.onnx.export(
                module,
                (tuple(module.examples.values()),),
                input_names=list(module.examples),
                output_names=outputs,
                dynamic_shapes=(tuple({0: "batch"} for _ in module.examples),),
                dynamo=True,
            )
        except torch.onnx.OnnxExporterError as error:
            raise RunFailed(f"torch cannot export this model: {error}") from error
    assert program, "the dynamo exporter returns its program"
    try:
        write_atomically(path, program.model_proto.SerializeToString())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    inputs = [
        f"input  {name}: {x.numpy().dtype} {['batch', *x.shape[1:]]}" for name, x in module.examples.items()
    ]
    return [*inputs, *(f"output {name}" for name in outputs)]


def _decode(decoder: LeafDecoder, flat: Tensor) -> Tensor:
    offset, scale, low, high = map(
        torch.from_numpy, (decoder.offset, decoder.scale, decoder.low, decoder.high)
    )
    part = torch.minimum(torch.maximum(offset + scale * flat[:, decoder.columns], low), high)
    dtype = torch.from_numpy(np.zeros(0, decoder.leaf.dtype)).dtype
    return (part.round() if decoder.rounds else part).to(dtype).reshape(-1, *decoder.leaf.shape)
