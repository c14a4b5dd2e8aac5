"""Several processes under `torchrun`, each with a whole copy of the model. Alone, all of this does nothing."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

T = TypeVar("T")

COUNT = int(os.environ.get("WORLD_SIZE", 1))
RANK = int(os.environ.get("RANK", 0)) if COUNT > 1 else 0
MAIN = RANK == 0  # it alone reads and writes the run's folder, so hosts need no shared disk


def from_main(make: Callable[[], T]) -> T:
    """Only the main process calls `make`; all get its result."""
    result: list[Any] = [make() if MAIN else None]
    if COUNT > 1:
        distributed.broadcast_object_list(result)
    return result[0]


@torch.no_grad()
def copy_from_main(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if COUNT > 1 else ():
        distributed.broadcast(plain := tensor.contiguous(), 0)
        tensor.copy_(plain)


@torch.no_grad()
def average(tensors: list[Tensor]) -> None:
    """In place, in one message."""
    if COUNT > 1:
        distributed.all_reduce(flat := torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / COUNT)


def shared_out(work: Callable[[NDArray], list[T]], indices: NDArray) -> list[T]:
    """Each process works on a part of `indices`, and all get every part's results, in order."""
    if COUNT == 1:
        return work(indices)
    parts: list[Any] = [None] * COUNT
    distributed.all_gather_object(parts, work(np.array_split(indices, COUNT)[RANK]))
    return [result for part in parts for result in part]


def gathered(own: Tensor, dim: int) -> Tensor:
    """Every process's tensor, joined. For a loss that all of them compute alike."""
    if COUNT == 1:
        return own
    parts = [torch.empty_like(own) for _ in range(COUNT)]
    distributed.all_gather(parts, own.detach().contiguous())
    # Each process holds only its part of that loss's gradient. The parts add up, but are going to be averaged.
    parts[RANK] = own.detach() + COUNT * (own - own.detach())
    return torch.cat(parts, dim)
