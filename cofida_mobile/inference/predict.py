"""A model's prediction for each photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ..data import Sample, read_data
from ..data.folders import photos_in
from ..data.tables import is_table
from ..errors import InputError
from ..evaluation.metrics import decide
from ..reporting.spreadsheets import path_cell, text_cell, to_csv
from .classifier import Classifier, classify


@dataclass(frozen=True)
class Prediction:
    path: Path
    label: str
    flagged: bool
    score: float  # the summed probability of the positive classes
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Predictions:
    model: str  # its identity
    positive: tuple[str, ...]
    threshold: float
    photos: list[Prediction]
    threshold_verified: bool
    threshold_reason: str | None

    def to_csv(self) -> str:
        photos = self.photos
        columns = {"path": [path_cell(p.path) for p in photos], "label": [text_cell(p.label) for p in photos]}
        for name in photos[0].probabilities:
            columns[f"p_{name}"] = [f"{photo.probabilities[name]:.6f}" for photo in photos]
        return to_csv(columns)


def predict(model: Classifier, places: Sequence[Path]) -> Predictions:
    if model.description.role == "teacher":
        raise InputError(f"{model.path}: this is a teacher; use the run's student.safetensors")
    samples = [sample for table, some in groupby(places, is_table) for sample in _samples(list(some), table)]
    paths = [sample.path for sample in samples]
    description = model.description
    task = description.task
    probabilities = classify(model, samples)
    labels = [task.classes[index] for index in decide(description, probabilities)]
    photos = [
        Prediction(path, label, label in task.positive, score, dict(zip(task.classes, row, strict=True)))
        for path, label, score, row in zip(
            paths, labels, task.scores(probabilities).tolist(), probabilities.tolist(), strict=True
        )
    ]
    threshold = description.threshold
    return Predictions(model.identity, task.positive, threshold.value, photos, threshold.verified, threshold.reason)


def _samples(places: Sequence[Path], are_tables: bool) -> list[Sample]:
    if are_tables:
        return [sample for table in places for sample in read_data(table).with_concepts(()).samples]
    return list(map(Sample, photos_in(places)))
