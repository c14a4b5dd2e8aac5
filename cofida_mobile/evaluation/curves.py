"""What the ROC, reliability and confusion plots show. No point can be traced to a photo."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..description import Description, Probabilities
from .metrics import calibration_bins, decide

ROC_POINTS = 200


@dataclass(frozen=True)
class Curves:
    roc: list[tuple[float, float]]  # 1 − specificity and recall; empty for photos of one class
    reliability: list[tuple[float, float, int]]  # for each bin: mean probability, share of positives, photos
    confusion: list[list[int]]  # true class × predicted class

    @classmethod
    def of(cls, description: Description, probabilities: Probabilities, classes: NDArray) -> Self:
        task = description.task
        scores, positive = task.scores(probabilities), task.is_positive(classes)
        roc = []
        if 0 < positive.sum() < len(positive):
            # The curve has a corner at each positive's score.
            cuts = np.unique(np.quantile(scores[positive], np.linspace(0, 1, ROC_POINTS), method="lower"))[::-1]
            corners = [above(scores, cut) for cut in cuts for above in (np.greater, np.greater_equal)]
            roc = [(0.0, 0.0), *((flags[~positive].mean(), flags[positive].mean()) for flags in corners), (1.0, 1.0)]
        bins = calibration_bins(scores)
        filled = (bins == number for number in np.unique(bins))
        confusion = np.zeros((len(task.classes),) * 2, int)
        np.add.at(confusion, (classes[classes >= 0], decide(description, probabilities)[classes >= 0]), 1)
        return cls(
            roc=roc,
            reliability=[(float(scores[rows].mean()), positive[rows].mean(), int(rows.sum())) for rows in filled],
            confusion=confusion.tolist(),
        )
