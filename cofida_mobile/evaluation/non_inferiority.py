"""Whether a new model is no worse than another by more than a margin. Each test is one-sided, at 5%.

A share is judged by score intervals and not by resampling, which would claim certainty where few cases agree.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .bootstrap import Interval, resamples
from .metrics import Flags, auroc_by_weights
from .paired import Difference

Verdict = Literal["pass", "fail", "undecided"]
ALPHA = 0.05
AUROC_CASES = 20  # lesions or patients on each side, below which resampling cannot be trusted
_CHANGES = np.linspace(-1, 1, 4001)


def effective_count(groups: NDArray) -> float:
    """Kish's: photos of one lesion or patient count as if they always agreed."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def share_change(before: Flags, after: Flags, groups: NDArray, alpha: float = ALPHA) -> Difference:
    """With Tango's (1998) score interval for paired proportions."""
    n = effective_count(groups)
    gained, lost = n * np.mean(after & ~before), n * np.mean(before & ~after)
    b = (2 * n - gained + lost) * _CHANGES - gained - lost
    lost_share = (np.sqrt(np.maximum(0, b**2 + 8 * n * lost * _CHANGES * (1 - _CHANGES))) - b) / (4 * n)
    variance = n * (2 * lost_share + _CHANGES * (1 - _CHANGES))
    change = (gained - lost) / n
    fitting = [change, *_CHANGES[(n * (change - _CHANGES)) ** 2 <= ndtri(alpha) ** 2 * variance]]
    return Difference(before=before.mean(), after=after.mean(), interval=(min(fitting), max(fitting)))


def share_interval(hits: Flags, groups: NDArray) -> Interval:
    """Wilson's."""
    share, spread = hits.mean(), ndtri(ALPHA) ** 2 / effective_count(groups)
    reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return float((share + spread / 2 - reach) / (1 + spread)), float((share + spread / 2 + reach) / (1 + spread))


def auroc_change(positive: Flags, before: NDArray, after: NDArray, groups: NDArray) -> Difference | None:
    if min(len(np.unique(groups[side])) for side in (positive, ~positive)) < AUROC_CASES:
        return None
    was, now = (auroc_by_weights(positive, scores) for scores in (before, after))
    draws = np.concatenate([now(weights) - was(weights) for weights in resamples(groups)])
    everyone = np.ones(len(groups))
    low, high = np.nanquantile(draws, [ALPHA, 1 - ALPHA]).tolist()
    return Difference(before=float(was(everyone)), after=float(now(everyone)), interval=(low, high))


def judged(difference: Difference | None, margin: float) -> Verdict:
    """A pass rules out a loss of `margin`. A failure shows one that large, and rules out that it is chance."""
    if difference and difference.interval[0] >= -margin:
        return "pass"
    return "fail" if difference and difference.change < -margin and difference.interval[1] < 0 else "undecided"
