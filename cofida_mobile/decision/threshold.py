"""Choosing the decision threshold for a stated sensitivity."""

import math

import numpy as np
from numpy.typing import NDArray

from ..description import Scores, Threshold
from ..errors import InputError
from ..evaluation.metrics import Flags
from ..utils.progress import note


def supports(positive: Flags, groups: NDArray, sensitivity: float) -> bool:
    """Whether any threshold can promise the sensitivity. The photos of one lesion or patient count once."""
    return (1 - sensitivity) * (len(np.unique(groups[positive])) + 1) + 1e-9 >= 1


def choose_threshold(scores: Scores, positive: Flags, groups: NDArray, sensitivity: float, photos: str) -> Threshold:
    """The highest threshold whose expected recall on new photos is at least `sensitivity`.

    A new positive falls below the k-th lowest of n known ones with a chance of k / (n + 1).
    """
    ranked = np.sort(scores[positive])
    if not len(ranked):
        raise InputError(f"the {photos} hold no positive photo, so no threshold can be chosen on them")
    k = math.floor((1 - sensitivity) * (len(ranked) + 1) + 1e-9)
    if not (verified := supports(positive, groups, sensitivity)):
        count = len(np.unique(groups[positive]))
        note(
            f"Warning: {count} positive lesions or patients can support a sensitivity of {count / (count + 1):.2f} "
            f"at most, not {sensitivity:g}."
        )
    lowest_flagged = ranked[max(k, 1) - 1]
    # Halfway down to the next score, so that rounding cannot move a known photo across the threshold.
    value = (lowest_flagged + scores[scores < lowest_flagged].max(initial=0)) / 2
    return Threshold(
        value=min(float(value), 1.0),
        sensitivity=sensitivity,
        verified=verified,
        chosen=f"for a sensitivity of {sensitivity:g} on {len(scores)} {photos}, {len(ranked)} of them positive",
    )
