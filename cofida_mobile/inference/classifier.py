"""The one thing that evaluation needs of a model: pixels in, probabilities out."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..data import Sample
from ..data.cache import decoded
from ..description import Description, Probabilities
from ..errors import CheckFailedError
from ..imaging.photos import Pixels
from .batches import map_batches


class Classifier(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def identity(self) -> str: ...
    @property
    def description(self) -> Description: ...
    def probabilities(self, pixels: Pixels, concepts: np.ndarray | None = None) -> Probabilities: ...


def classify(model: Classifier, samples: Sequence[Sample]) -> Probabilities:
    photos = decoded(samples, model.description.preprocessing.size)
    return map_batches(partial(checked, model), photos, concepts_of(samples))


def concepts_of(samples: Sequence[Sample]) -> NDArray:
    return np.array([sample.concepts for sample in samples], np.float32)


def checked(model: Classifier, pixels: Pixels, concepts: NDArray) -> Probabilities:
    probabilities = model.probabilities(pixels, concepts if model.description.role == "teacher" else None)
    if not np.isfinite(probabilities).all():  # NaN is below every threshold, and would read as "not flagged"
        raise CheckFailedError(f"{model.path}: its predictions are not numbers; the model is damaged")
    return probabilities
