"""Running a PyTorch network on photos, without gradients.

On a CPU, a small network's layers are too brief to share among cores, so each batch is sharded instead.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..imaging.photos import Pixels
from ..utils.progress import track
from ..utils.threads import in_pool
from .batches import MAX_SHARDS, concatenated, map_batches

CPU = torch.device("cpu")


def run_network[T](run: Callable[..., T], photos: Iterable[Pixels], *columns: NDArray, device: torch.device = CPU) -> T:
    """`map_batches` for a `run` that takes tensors on `device` and treats each row alone. The result is on the CPU."""
    autocast = torch.is_autocast_enabled(device.type), torch.get_autocast_dtype(device.type)

    def on_shard(*shard: torch.Tensor) -> T:
        # Both modes belong to a thread, so a worker does not inherit them.
        with torch.inference_mode(), torch.autocast(device.type, enabled=autocast[0], dtype=autocast[1]):
            return run(*(part.to(device) for part in shard))

    def on_batch(*arrays: NDArray) -> T:
        batch, threads = list(map(torch.from_numpy, arrays)), torch.get_num_threads()
        shards = min(threads, MAX_SHARDS)
        if device != CPU or shards == 1 or len(batch[0]) < 2 * shards:
            return concatenated([on_shard(*batch)])
        return concatenated(list(_pool(threads).map(on_shard, *(part.tensor_split(shards) for part in batch))))

    return map_batches(on_batch, photos, *columns)


def on_each_batch[T](run: Callable[[torch.Tensor], T], batches: Sequence[torch.Tensor], what: str) -> Iterator[T]:
    """`run` of each batch, in order and with one batch to a core. It may turn gradients on for itself."""
    threads = torch.get_num_threads()
    results = in_pool(_pool(threads), torch.no_grad()(run), batches, ahead=min(threads, MAX_SHARDS))
    return track(results, what, len(batches))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    shards = min(threads, MAX_SHARDS)

    def share_the_cores() -> None:
        """For this worker alone. `torch.set_num_threads` would change the caller's whole process."""
        torch.get_num_threads()  # or PyTorch's first call in this thread would undo the next line
        threadpool_limits(threads // shards, user_api="openmp")

    return ThreadPoolExecutor(shards, initializer=share_the_cores)
