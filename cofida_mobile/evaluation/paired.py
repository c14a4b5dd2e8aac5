"""Two sets of predictions for the same photos. Resampling them together cancels what the photos have in common."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..description import FLAGGED, NOT_FLAGGED, RETAKE
from ..utils.records import Record
from .bootstrap import Interval, interval, resamples

Metric = Callable[[NDArray], NDArray]  # rows of weights → a value for each row


class Difference(Record):
    """A metric before and after, with an interval for its change."""

    before: float
    after: float
    interval: Interval

    @classmethod
    def of(cls, before: Metric, after: Metric, groups: NDArray) -> Self | None:
        """At 95%, by a paired bootstrap over lesions or patients. None if these photos cannot give the metric."""
        was, now = (float(metric(np.ones((1, len(groups))))[0]) for metric in (before, after))
        bounds = interval(np.concatenate([after(weights) - before(weights) for weights in resamples(groups)]))
        return cls(before=was, after=now, interval=bounds) if bounds and np.isfinite(was + now) else None

    @property
    def change(self) -> float:
        return self.after - self.before

    def __str__(self) -> str:
        return "{:+.3f} ({:+.3f} to {:+.3f})".format(self.change, *self.interval)


def mean_of(values: NDArray) -> Metric:
    return lambda weights: weights @ values / weights.sum(axis=1)


class DecisionChanges(Record):
    """How many of `photos` got another decision."""

    photos: int
    differing: int
    flags_lost: int  # from flagged to not flagged
    flags_gained: int
    retakes_gained: int
    retakes_lost: int

    @classmethod
    def of(cls, before: NDArray, after: NDArray) -> Self:
        """Each holds a place in DECISIONS for each photo."""
        return cls(
            photos=len(before),
            differing=(before != after).sum(),
            flags_lost=((before == FLAGGED) & (after == NOT_FLAGGED)).sum(),
            flags_gained=((before == NOT_FLAGGED) & (after == FLAGGED)).sum(),
            retakes_gained=((before != RETAKE) & (after == RETAKE)).sum(),
            retakes_lost=((before == RETAKE) & (after != RETAKE)).sum(),
        )

    def __str__(self) -> str:
        kinds = {
            "no longer flagged": self.flags_lost,
            "newly flagged": self.flags_gained,
            "newly to retake": self.retakes_gained,
            "no longer to retake": self.retakes_lost,
        }
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
        return f"{self.differing} of {self.photos} decisions" + (f" ({listed})" if listed else "")
