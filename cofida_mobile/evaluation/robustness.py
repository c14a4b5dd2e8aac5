"""How a model's metrics fall as the photos get worse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Sample
from ..data.cache import decode_all
from ..description import Probabilities
from ..imaging.degradations import degrade
from ..inference.classifier import Classifier, answer, with_samples
from .metrics import Metrics

# Blur is in pixels at an input size of 192, noise in levels of 255, and overexposure in stops.
STRENGTHS = {
    "gaussian_blur": (0.75, 1.5, 3.0),
    "noise": (5.0, 12.0, 25.0),
    "illumination": (0.15, 0.3, 0.5),
    "motion_blur": (4.0, 8.0, 16.0),
    "overexposure": (0.5, 1.0, 2.0),
}


@dataclass(frozen=True)
class Degraded:
    amount: float
    metrics: Metrics


def amount_at(kind: str, amount: float, size: int) -> float:
    """A blur covers the same share of the photo at any input size."""
    return amount * size / 192 if kind.endswith("blur") else amount


def classify_degraded(model: Classifier, samples: Sequence[Sample]) -> dict[tuple[str, float], Probabilities]:
    """The predictions under each degradation and strength. Each photo is decoded once."""
    size, random = model.description.preprocessing.size, np.random.default_rng(0)
    predictions: dict[tuple[str, float], list[Probabilities]] = {
        (kind, amount): [] for kind, amounts in STRENGTHS.items() for amount in amounts
    }
    photos = (pixels for (pixels,) in decode_all(samples, [size], "Degrading photos"))
    for batch, part in with_samples(photos, samples):
        for (kind, amount), parts in predictions.items():
            spoilt = [degrade(photo, kind, amount_at(kind, amount, size), random) for photo in batch]
            parts.append(answer(model, np.stack(spoilt), part))
    return {key: np.concatenate(parts) for key, parts in predictions.items()}
