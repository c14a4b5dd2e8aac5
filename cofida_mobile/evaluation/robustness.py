"""How a model's metrics fall as the photos get worse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Sample
from ..data.cache import decoded
from ..description import Outputs
from ..imaging.degradations import degrade
from ..imaging.photos import Pixels
from ..inference.batches import map_batches
from ..inference.classifier import Classifier, checked, concepts_of
from .metrics import Metrics

# Blur is in pixels at an input size of 192, noise in levels of 255, and overexposure in stops.
# Distance is how much further away, and framing how far off centre, both as shares.
STRENGTHS = {
    "gaussian_blur": (0.75, 1.5, 3.0),
    "noise": (5.0, 12.0, 25.0),
    "illumination": (0.15, 0.3, 0.5),
    "motion_blur": (4.0, 8.0, 16.0),
    "overexposure": (0.5, 1.0, 2.0),
    "distance": (0.5, 1.0, 2.0),
    "framing": (0.1, 0.2, 0.3),
}


@dataclass(frozen=True)
class Degraded:
    amount: float
    metrics: Metrics


def amount_at(kind: str, amount: float, size: int) -> float:
    """A blur covers the same share of the photo at any input size."""
    return amount * size / 192 if kind.endswith("blur") else amount


def classify_degraded(model: Classifier, samples: Sequence[Sample]) -> dict[tuple[str, float], Outputs]:
    """The predictions under each degradation and strength. Each photo is decoded once."""
    size, random = model.description.preprocessing.size, np.random.default_rng(0)
    model = model.for_many_photos()
    cases = [(kind, amount) for kind, amounts in STRENGTHS.items() for amount in amounts]

    def under_each(pixels: Pixels, concepts: np.ndarray) -> Outputs:
        views = ([degrade(p, kind, amount_at(kind, amount, size), random) for p in pixels] for kind, amount in cases)
        outputs = [checked(model, np.stack(view), concepts) for view in views]
        return Outputs(*(np.stack(parts, axis=1) for parts in zip(*outputs, strict=True)))

    found = map_batches(under_each, decoded(samples, size, "Degrading photos"), concepts_of(samples))
    return {case: Outputs(*(part[:, column] for part in found)) for column, case in enumerate(cases)}
