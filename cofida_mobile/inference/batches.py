"""The one loop that runs a model over many photos. Only one batch of pixels is in memory at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..imaging.photos import Pixels

BATCH = 16
MAX_SHARDS = 4  # of a batch, one for each thread. With fewer photos in each, Python's share of the time grows


def map_batches[T](run: Callable[..., T], photos: Iterable[Pixels], *columns: NDArray) -> T:
    """`run(pixels, *rows)` on each batch, concatenated. Each of `columns` has a row for each photo.

    `run` returns an array, a tensor or a named tuple of them, with a row for each photo.
    """
    parts = (
        run(pixels, *(column[BATCH * number : BATCH * (number + 1)] for column in columns))
        for number, pixels in enumerate(batched(photos))
    )
    return concatenated(list(parts))


def batched(photos: Iterable[Pixels]) -> Iterator[Pixels]:
    remaining = iter(photos)
    while batch := list(islice(remaining, BATCH)):
        yield np.stack(batch)


def concatenated(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], tuple):
        return type(parts[0])(*map(concatenated, zip(*parts, strict=True)))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import torch  # exported files run without it

    return torch.cat(list(parts)).cpu()
