"""The share of the parity gate's error budget that a file would use on other photos like those judged.

A few hundred photos hold only a handful near the threshold, so a file can pass by luck. To estimate flipped
decisions, we add each observed error to each photo's score.
"""

import numpy as np
from scipy.special import logit

from .gate import MAX_MEAN_ERROR, MIN_FLAGS_KEPT, MIN_SAME_DECISION
from .results import Point


def budget_share(points: list[Point], threshold: float) -> float:
    """The largest of the expected metrics, as a share of what the gate allows."""
    scores = np.array([(point.reference, point.exported or 0, threshold) for point in points])
    wanted, got, line = logit(scores.clip(1e-7, 1 - 1e-7)).T
    margins = wanted - line
    near = np.abs(margins) <= np.median(np.abs(margins))  # far out, errors say little about those at the threshold
    errors = np.sort((got - wanted)[near])
    chance_unflagged = np.searchsorted(errors, -margins) / len(errors)
    flagged = margins >= 0
    lost, gained = chance_unflagged[flagged].sum(), (1 - chance_unflagged[~flagged]).sum()
    return max(
        np.abs(scores[:, 0] - scores[:, 1]).mean() / MAX_MEAN_ERROR,
        (lost + gained) / len(points) / (1 - MIN_SAME_DECISION),
        lost / max(flagged.sum(), 1) / (1 - MIN_FLAGS_KEPT),
    )
