"""Inference on several cores. A small network's layers are too brief to share out, so the photos are."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor

from ..utils.allocator import keep_freed_memory

MAX_SHARDS = 4  # a batch of 16 leaves each four photos; with fewer, Python's share of the time grows


def sharded(run: Callable[..., Tensor], *batch: Tensor) -> Tensor:
    """`run(*batch)` without gradients, for a `run` that treats each row alone."""
    keep_freed_memory()
    run, threads = torch.inference_mode()(run), torch.get_num_threads()
    shards = min(threads, MAX_SHARDS)
    if shards == 1 or len(batch[0]) < 2 * shards:
        return run(*batch)
    torch.set_num_threads(threads // shards)  # a thread keeps the number that holds when it first runs PyTorch
    try:
        return torch.cat(list(_pool(threads).map(run, *(part.tensor_split(shards) for part in batch))))
    finally:
        torch.set_num_threads(threads)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(threads, MAX_SHARDS))
