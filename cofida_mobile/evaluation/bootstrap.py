"""Resampling lesions or patients. A resample is a weight for each photo, so nothing is copied or sorted again."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
_CELLS = 2**20  # of one block of weights

Interval = tuple[float, float]


def resamples(groups: ArrayLike, count: int = RESAMPLES) -> Iterator[NDArray]:
    """Blocks of resamples × photos. `groups` names each photo's lesion or patient."""
    names, numbers = np.unique(groups, return_inverse=True)
    random, rows = np.random.default_rng(0), max(1, _CELLS // len(numbers))
    for done in range(0, count, rows):
        drawn = random.integers(len(names), size=(min(rows, count - done), len(names)))
        drawn += len(names) * np.arange(len(drawn))[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)[:, numbers]


def interval(draws: ArrayLike) -> Interval | None:
    """95%, of the resamples that could give the metric."""
    values = np.asarray(draws, float)
    if np.isnan(values).all():
        return None
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)
