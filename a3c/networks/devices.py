"""Puts a torch module on the device that `--device` asks for, once it has been seen to run there."""

import logging
from collections.abc import Callable

import torch
from torch import nn

from a3c.errors import UsageError

log = logging.getLogger(__name__)


def place(module: nn.Module, asked: str, try_out: Callable[[torch.device], object]) -> torch.device:
    """`try_out` runs the module on a device. If a GPU fails, "auto" takes the CPU and "cuda" is refused."""
    cpu = torch.device("cpu")
    if asked == "cpu":
        return cpu
    if not torch.cuda.is_available():
        if asked == "cuda":
            raise UsageError("--device cuda: torch finds no GPU on this machine")
        return cpu
    problem = "torch finds a GPU, but cannot compute on it"
    try:
        gpu = torch.device("cuda", torch.cuda.current_device())  # "cuda" alone differs by thread
        # The way back also gives autograd's thread its CUDA context, for want of which torch would warn.
        with torch.enable_grad():
            torch.autograd.backward(torch.ones(1, device=gpu, requires_grad=True).square())
        problem = "the model cannot run on the GPU"
        move(module, gpu)
        try_out(gpu)
    except (RuntimeError, TypeError) as error:  # the latter for a tensor that is handed to NumPy
        problem += f": {str(error).strip().splitlines()[0]}"
        if asked == "cuda":
            raise UsageError(f"--device cuda: {problem}") from error
        log.warning("The learner stays on the CPU, because %s", problem)
        move(module, cpu)
        return cpu
    return gpu


def move(module: nn.Module, device: torch.device) -> None:
    """`module.to`, and what a user's model needs besides."""
    module.to(device)
    for layer in module.modules():
        for name, value in vars(layer).items():
            if isinstance(value, torch.Tensor):  # neither a parameter nor a buffer, so `to` misses it
                setattr(layer, name, value.to(device))
        if isinstance(layer, nn.RNNBase):  # cuDNN has a backward pass only in training mode
            layer.dropout = 0.0
            layer.train()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)
