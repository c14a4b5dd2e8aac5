"""What prediction and evaluation need of a model, whether it is a checkpoint or an exported file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..data import Sample
from ..data.cache import decoded
from ..description import Description, Outputs, Probabilities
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
    @property
    def simulated(self) -> bool: ...
    def outputs(self, pixels: Pixels, concepts: NDArray | None = None) -> Outputs: ...
    def probabilities(self, pixels: Pixels) -> Probabilities: ...
    def for_many_photos(self) -> Classifier: ...


def classify(model: Classifier, samples: Sequence[Sample]) -> Outputs:
    photos = decoded(samples, model.description.preprocessing.size)
    return map_batches(partial(checked, model.for_many_photos()), photos, concepts_of(samples))


def concepts_of(samples: Sequence[Sample]) -> NDArray:
    return np.array([sample.concepts for sample in samples], np.float32)


def checked(model: Classifier, pixels: Pixels, concepts: NDArray | None = None) -> Outputs:
    outputs = model.outputs(pixels, concepts if model.description.role == "teacher" else None)
    if not all(np.isfinite(part).all() for part in outputs):  # NaN would read as "not flagged"
        raise CheckFailedError(f"{model.path}: its predictions are not numbers; the model is damaged")
    return outputs
