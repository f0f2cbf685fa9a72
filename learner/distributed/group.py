"""The ranks, and what they send each other."""

import os
from datetime import timedelta
from enum import IntEnum
from typing import Any

import torch
import torch.distributed as dist

from a3c.arrays import Array
from a3c.errors import UsageError
from a3c.learner.distributed.rendezvous import meet
from a3c.transport import protocol

DEAD_AFTER = timedelta(seconds=90)  # after which a rank counts as dead; torch's default is 30 minutes
FIRST_RANK_WAIT = timedelta(days=7)  # for rank 0 to appear: it may be waiting for its first worker


class Command(IntEnum):
    """What rank 0 tells the others."""

    SET_UP = 0  # with the settings and the spaces
    TAKE_WEIGHTS = 1
    COMPUTE = 2  # with a shard
    WAIT = 3
    STOP = 4


class Group:
    """The ranks that torchrun's variables describe. Messages go by gloo; vectors by NCCL between GPUs."""

    def __init__(self, config_device: str) -> None:
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        timeout = FIRST_RANK_WAIT if self.rank else DEAD_AFTER
        store = meet(self.rank, self.size, timeout)
        dist.init_process_group("gloo", store=store, rank=self.rank, world_size=self.size, timeout=timeout)
        self._messages = dist.new_group(timeout=DEAD_AFTER)
        on_gpus = config_device == "cuda"
        self._device = torch.device("cuda", torch.cuda.current_device()) if on_gpus else torch.device("cpu")
        if on_gpus:
            self._refuse_shared_gpu()
        self._vectors = dist.new_group(backend="nccl", timeout=DEAD_AFTER) if on_gpus else self._messages

    def _refuse_shared_gpu(self) -> None:
        """NCCL would refuse too, but later and without naming the remedy."""
        own = torch.tensor(list(str(torch.cuda.get_device_properties(self._device).uuid).encode()))
        everyones = [torch.empty_like(own) for _ in range(self.size)]
        dist.all_gather(everyones, own, self._messages)
        if len({tuple(each.tolist()) for each in everyones}) < self.size:
            raise UsageError(
                "--device cuda needs a GPU for each learner; with --device auto they can share one"
            )

    def send(self, rank: int, command: Command, message: protocol.Message | None = None) -> None:
        header, payload = protocol.encode(message) if message else (b"", b"")
        dist.send(torch.tensor([command, len(header), len(payload)]), rank, self._messages)
        if message:
            dist.send(torch.frombuffer(bytearray(header + payload), dtype=torch.uint8), rank, self._messages)

    def receive(self) -> tuple[Command, Any]:
        dist.recv(head := torch.zeros(3, dtype=torch.int64), 0, self._messages)
        command, *sizes = head.tolist()
        if not any(sizes):
            return Command(command), None
        dist.recv(data := torch.empty(sum(sizes), dtype=torch.uint8), 0, self._messages)
        return Command(command), protocol.decode(
            [part.numpy().tobytes() for part in torch.split(data, sizes)]
        )

    def broadcast(self, array: Array) -> Array:
        dist.broadcast(tensor := torch.tensor(array, device=self._device), 0, self._vectors)
        return tensor.cpu().numpy()

    def sum_on_first(self, array: Array) -> Array:
        dist.reduce(tensor := torch.tensor(array, device=self._device), 0, group=self._vectors)
        return tensor.cpu().numpy()
