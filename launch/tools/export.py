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
from a3c.data.masks import flag_order
from a3c.data.spaces import MASK
from a3c.errors import RunFailed, UsageError, import_extra
from a3c.networks import build_torch_network
from a3c.policies.distributions import MASKED_LOGIT, MAX_MEAN
from a3c.policies.heads import QUANTILES, QHead, TanhHead
from a3c.policies.transforms import OBSERVATION_CLIP, Flatten, Halve, OneHot, Standardize, Transform
from a3c.storage.checkpoint import Checkpoint
from a3c.storage.files import write_atomically

STATE = "recurrent_state"
OPSET = 18  # torch's default changes with its version, and runtimes lag behind it


class ExportedPolicy(nn.Module):
    """`Agent.act` in torch. A NumPy network's weights fit its torch twin name for name."""

    def __init__(self, checkpoint: Checkpoint, agent: str | None = None) -> None:
        super().__init__()
        policy = checkpoint.policy(agent)
        twin = build_torch_network(checkpoint.config, policy.normalizer.input_leaves, policy.head.outputs)
        twin.load(policy.network.parameters)
        self.network = twin.module
        self._spaces, self._transforms = policy.spaces, policy.normalizer.transforms
        self._head = policy.head
        self._decoders = ActionDecoder(policy.spaces).leaves
        self.examples = {name: torch.from_numpy(array) for name, array in policy.spaces.allocate(2).items()}
        self.outputs = [".".join(map(str, ("action", *leaf.path))) for leaf in policy.spaces.actions]
        if twin.state_size:
            self.examples[STATE] = torch.zeros(2, twin.state_size)
            self.outputs.append(f"next_{STATE}")

    def forward(self, arrays: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        named = dict(zip(self.examples, arrays, strict=True))
        inputs = {}
        for name, transforms in self._transforms.items():
            inputs[name] = named[name]
            for transform in transforms:
                inputs[name] = _transform(transform, inputs[name])
        outputs, _, state = self.network(inputs, named.get(STATE))
        logits, means = self._logits_and_means(outputs)
        choices = self._spaces.choices
        if MASK in named:
            order = flag_order(self._spaces)
            flags = named[MASK] if order is None else named[MASK][:, torch.from_numpy(order)]
            logits = torch.where(flags, logits, MASKED_LOGIT)
        columns = []
        if choices:
            columns += [
                part.argmax(dim=1, keepdim=True).double() for part in torch.split(logits, choices, dim=1)
            ]
        if self._spaces.continuous:
            columns.append(means.double())
        flat = torch.cat(columns, dim=1)
        actions = tuple(_decode(decoder, flat) for decoder in self._decoders)
        return (*actions, state) if STATE in named else actions

    def _logits_and_means(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """What the greedy discrete actions maximise, and the greedy continuous ones."""
        choices, continuous = sum(self._spaces.choices), self._spaces.continuous
        if isinstance(self._head, TanhHead):
            return outputs[:, :0], torch.tanh(outputs[:, :continuous])
        if isinstance(self._head, QHead):
            return outputs[:, QUANTILES:].reshape(-1, choices, QUANTILES).sum(dim=2), outputs[:, :0]
        logits, means, _ = torch.split(outputs, [choices, continuous, continuous], dim=1)
        bounded = torch.from_numpy(self._spaces.bounded)
        return logits, torch.where(bounded, MAX_MEAN * torch.tanh(means / MAX_MEAN), means)


def export(checkpoint: Checkpoint, path: Path, agent: str | None = None) -> list[str]:
    """Returns a line about each input and output of the file."""
    import_extra("onnxscript", "export")
    module = ExportedPolicy(checkpoint, agent).eval()
    outputs = [f"{name}_out" if name in module.examples else name for name in module.outputs]
    batch = torch.export.Dim("batch")  # torch 2.6 ignores a plain name
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            program = torch.onnx.export(
                module,
                (tuple(module.examples.values()),),
                input_names=list(module.examples),
                output_names=outputs,
                dynamic_shapes=(tuple({0: batch} for _ in module.examples),),
                opset_version=OPSET,
                dynamo=True,
            )
        except torch.onnx.OnnxExporterError as error:
            raise RunFailed(f"torch cannot export this model: {error}") from error
    assert program, "the dynamo exporter returns its program"
    data = program.model_proto.SerializeToString()
    check_file(data)
    try:
        write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    inputs = [
        f"input  {name}: {x.numpy().dtype} {['batch', *x.shape[1:]]}" for name, x in module.examples.items()
    ]
    return [*inputs, *(f"output {name}" for name in outputs), f"opset  {OPSET}"]


def check_file(data: bytes) -> None:
    """When torch cannot do what was asked, it may export something else without a word."""
    import onnx

    model = onnx.load_from_string(data)
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        raise RunFailed(f"torch {torch.__version__} exported a file that is not valid: {error}") from error
    for each in (*model.graph.input, *model.graph.output):
        if size := each.type.tensor_type.shape.dim[0].dim_value:
            raise RunFailed(
                f"torch {torch.__version__} fixed the batch of {each.name} at {size}; "
                "a model of your own must not depend on the batch's size"
            )
    if (opset := next(each.version for each in model.opset_import if not each.domain)) != OPSET:
        raise RunFailed(f"torch {torch.__version__} exported opset {opset} in place of {OPSET}")


def _transform(transform: Transform, batch: Tensor) -> Tensor:
    if isinstance(transform, Halve):
        halved: Tensor = transform.sum_blocks(batch.float(), torch.add)
        return halved
    rows = batch.reshape(-1, transform.source.size)
    match transform:
        case Flatten():
            return rows.float()
        case OneHot():
            columns = rows.long() + torch.from_numpy(transform.offsets)
            return (columns[:, :, None] == torch.arange(transform.width)).float().sum(dim=1)
        case Standardize():
            mean, scale = torch.from_numpy(transform.mean), torch.from_numpy(transform.scale)
            rows = ((rows.to(mean.dtype) - mean) * scale).float().clamp(-OBSERVATION_CLIP, OBSERVATION_CLIP)
            return rows.reshape(-1, *transform.result.shape)
    raise NotImplementedError(f"{type(transform).__name__} has no twin in torch")


def _decode(decoder: LeafDecoder, flat: Tensor) -> Tensor:
    offset, scale, low, high = map(
        torch.from_numpy, (decoder.offset, decoder.scale, decoder.low, decoder.high)
    )
    part = torch.minimum(torch.maximum(offset + scale * flat[:, decoder.columns], low), high)
    dtype = torch.from_numpy(np.zeros(0, decoder.leaf.dtype)).dtype
    return (part.round() if decoder.rounds else part).to(dtype).reshape(-1, *decoder.leaf.shape)
