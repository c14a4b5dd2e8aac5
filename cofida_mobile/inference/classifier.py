"""The one thing that evaluation needs of a model: pixels in, probabilities out."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from ..data import Sample
from ..data.cache import BATCH, batched, decode_all
from ..description import Description, Probabilities
from ..errors import CheckFailedError
from ..imaging.photos import Pixels


class Classifier(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def identity(self) -> str: ...
    @property
    def description(self) -> Description: ...
    def probabilities(self, pixels: Pixels, concepts: np.ndarray | None = None) -> Probabilities: ...


def classify(model: Classifier, samples: Sequence[Sample]) -> Probabilities:
    photos = (pixels for (pixels,) in decode_all(samples, [model.description.preprocessing.size]))
    return np.concatenate([answer(model, batch, part) for batch, part in with_samples(photos, samples)])


def with_samples(photos: Iterable[Pixels], samples: Sequence[Sample]) -> Iterator[tuple[Pixels, Sequence[Sample]]]:
    return ((batch, samples[BATCH * number : BATCH * (number + 1)]) for number, batch in enumerate(batched(photos)))


def answer(model: Classifier, pixels: Pixels, samples: Sequence[Sample]) -> Probabilities:
    concepts = np.array([s.concepts for s in samples], np.float32) if model.description.role == "teacher" else None
    probabilities = model.probabilities(pixels, concepts)
    if not np.isfinite(probabilities).all():  # NaN is below every threshold, and would read as "not flagged"
        raise CheckFailedError(f"{model.path}: its predictions are not numbers; the model is damaged")
    return probabilities
