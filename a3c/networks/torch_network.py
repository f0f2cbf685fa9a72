"""Torch modules behind the interface that the NumPy networks have."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from a3c.arrays import Array, Arrays
from a3c.data.spaces import Leaf
from a3c.errors import UnsupportedOperation, UsageError
from a3c.networks import devices
from a3c.networks.actor_critic import ActorCritic, sample_inputs
from a3c.networks.base import Forward, KroneckerFactors, Memory, Network, Parameters, with_ones
from a3c.networks.layout import Layout


@contextlib.contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """For building a module, without disturbing the caller's own random numbers."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class FlatModule(Parameters):
    """A torch module whose weights are read and set as one flat vector.

    The module owns its tensors and the vector is copied in, because `.to()` would detach views.
    Frozen parameters and buffers are in the vector with a gradient of 0, so they reach every actor too.
    """

    def __init__(self, module: nn.Module, device: str, body: nn.Module, leaves: Sequence[Leaf]) -> None:
        self._device = devices.place(module, device, lambda gpu: body(sample_inputs(leaves, gpu)))
        self.device = devices.describe(self._device)
        self._tensors: dict[str, Tensor] = dict(module.named_parameters()) | dict(module.named_buffers())
        self._trained = {name: tensor for name, tensor in self._tensors.items() if tensor.requires_grad}
        for name, tensor in self._tensors.items():
            if tensor.is_complex() or not torch.equal(tensor.float().to(tensor.dtype), tensor):
                raise UsageError(f"the model's {name!r} holds {tensor.dtype} values that float32 cannot")
        self.layout = Layout({name: tuple(tensor.shape) for name, tensor in self._tensors.items()})
        self.parameters = self.layout.flatten(
            {name: as_array(x.float()) for name, x in self._tensors.items()}
        )
        if self._trained.keys() != self._tensors.keys():
            ones = {name: np.ones(self.layout.shapes[name]) for name in self._trained}
            self.trainable = self.layout.flatten(ones)
        self._named = {name: torch.from_numpy(x) for name, x in self.layout.views(self.parameters).items()}

    def load(self, parameters: Array) -> None:
        self.parameters[:] = parameters
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                tensor.copy_(self._named[name])

    @staticmethod
    def _gradients(results: list[Tensor], seeds: list[Tensor], of: dict[str, Tensor]) -> Arrays:
        """Leaves out the tensors that the results do not depend on."""
        found = torch.autograd.grad(results, list(of.values()), seeds, retain_graph=True, allow_unused=True)
        return {name: as_array(part) for name, part in zip(of, found, strict=True) if part is not None}

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self._device)

    def _each(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: self._tensor(array) for name, array in arrays.items()}


class TorchNetwork(FlatModule, Network):
    """For images, memory, a user's model, or a GPU."""

    def __init__(self, module: ActorCritic, device: str = "cpu") -> None:
        super().__init__(module, device, module.body, module.leaves)
        self.module, self.state_size = module, module.state_size

    def act(self, inputs: Arrays, state: Array | None) -> tuple[Array, Array | None]:
        with torch.no_grad():
            outputs, _, after = self.module(
                self._each(inputs), None if state is None else self._tensor(state)
            )
        return as_array(outputs), as_array(after)

    def forward(self, inputs: Arrays, memory: Memory | None = None, *, gradient: bool = True) -> Forward:
        with torch.set_grad_enabled(gradient):
            outputs, values, states = self.module(self._each(inputs), *map(self._tensor, memory or ()))

        def backward(d_outputs: Array | None, d_values: Array | None) -> Array:
            pairs = [
                (y, self._tensor(d)) for y, d in ((outputs, d_outputs), (values, d_values)) if d is not None
            ]
            gradients = self._gradients([y for y, _ in pairs], [d for _, d in pairs], self._trained)
            return self.layout.flatten(gradients)

        return Forward(as_array(outputs), as_array(values), as_array(states), backward)

    def factors(self, inputs: Arrays, output_gradients: Array) -> dict[str, KroneckerFactors]:
        calls: dict[nn.Module, list[tuple[Tensor, Tensor]]] = {}

        def record(layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            calls.setdefault(layer, []).append((arguments[0], output))
            return output.clone()  # an in-place activation must not overwrite the recorded output

        dense = {name: layer for name, layer in self.module.named_modules() if self._is_dense(name, layer)}
        hooks = [layer.register_forward_hook(record) for layer in dense.values()]
        try:
            outputs = self.module(self._each(inputs))[0]
        finally:
            for hook in hooks:
                hook.remove()
        once = {name: calls[layer][0] for name, layer in dense.items() if len(calls.get(layer, ())) == 1}
        once = {name: (x, y) for name, (x, y) in once.items() if x.shape[:-1] == outputs.shape[:1]}
        seeds = [outputs], [self._tensor(output_gradients)]
        for name in self._gradients(*seeds, self._trained):
            if name != "log_sigma" and name.rpartition(".")[0] not in once:
                raise UnsupportedOperation(
                    f"{name} has no Kronecker factors: it is not a dense layer used once"
                )
        factors = {}
        for name, d_layer in self._gradients(*seeds, {name: y for name, (_, y) in once.items()}).items():
            seen = as_array(once[name][0])
            factors[name] = KroneckerFactors(seen if dense[name].bias is None else with_ones(seen), d_layer)
        if self.module.log_sigma is not None:
            d_sigma = output_gradients[:, -len(self.module.log_sigma) :]
            factors["log_sigma"] = KroneckerFactors(with_ones(d_sigma[:, :0]), d_sigma)
        return factors

    def scores(self, inputs: Arrays, output_gradients: Array) -> Array:
        if self.state_size:  # vmap cannot run the recurrent cells
            raise UnsupportedOperation("a recurrent network has no one-pass score matrix")

        def weighted_outputs(
            tensors: dict[str, Tensor], sample: dict[str, Tensor], weights: Tensor
        ) -> Tensor:
            batch = {name: x[None] for name, x in sample.items()}
            return weights.dot(torch.func.functional_call(self.module, tensors, (batch,))[0][0])

        per_sample = torch.func.vmap(torch.func.grad(weighted_outputs), in_dims=(None, 0, 0))
        trained = {name: tensor.detach() for name, tensor in self._trained.items()}
        scores = np.zeros((len(output_gradients), self.layout.size), np.float32)
        for name, rows in per_sample(trained, self._each(inputs), self._tensor(output_gradients)).items():
            scores[:, self.layout.slices[name]] = as_array(rows.reshape(len(scores), -1))
        return scores

    def _is_dense(self, name: str, layer: nn.Module) -> bool:
        """A Linear whose parameters all learn, and belong to it alone."""
        owned = [id(tensor) for _, tensor in self.module.named_parameters(remove_duplicate=False)]
        return isinstance(layer, nn.Linear) and all(
            f"{name}.{part}" in self._trained and owned.count(id(tensor)) == 1
            for part, tensor in layer.named_parameters()
        )


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()
