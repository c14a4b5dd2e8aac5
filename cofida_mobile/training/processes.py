"""Several processes under `torchrun`, each with a whole copy of the model. Alone, all of this does nothing."""

import os
from collections.abc import Callable, Iterable

import numpy as np
import torch
from accelerate.utils import broadcast, broadcast_object_list, gather, gather_object, reduce
from numpy.typing import NDArray
from torch import Tensor

from ..inference.batches import concatenated

COUNT = int(os.environ.get("WORLD_SIZE", 1))
RANK = int(os.environ.get("RANK", 0)) if COUNT > 1 else 0
MAIN = RANK == 0  # it alone reads and writes the run's folder, so hosts need no shared disk


def from_main[T](make: Callable[[], T]) -> T:
    """Only the main process calls `make`; all get its result."""
    return broadcast_object_list([make() if MAIN else None])[0]


@torch.no_grad()
def copy_from_main(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if COUNT > 1 else ():
        tensor.copy_(broadcast(tensor.contiguous()))


@torch.no_grad()
def average(tensors: list[Tensor]) -> None:
    """In place, in one message."""
    flat = reduce(torch.cat([tensor.flatten() for tensor in tensors]), "mean")
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


def shared_out[T](work: Callable[[NDArray], T], indices: NDArray) -> T:
    """Each process works on a part of `indices`, and all get every part's rows, in order."""
    if COUNT == 1:
        return work(indices)
    part = np.array_split(indices, COUNT)[RANK]
    return concatenated(gather_object([work(part)] if len(part) else []))


def gathered(own: Tensor, dim: int) -> Tensor:
    """Every process's tensor, joined. For a loss that all of them compute alike."""
    if COUNT == 1:
        return own
    parts = list(gather(own.detach().contiguous()).chunk(COUNT))
    # Each process holds only its part of that loss's gradient. The parts add up, but are going to be averaged.
    parts[RANK] = own.detach() + COUNT * (own - own.detach())
    return torch.cat(parts, dim)
