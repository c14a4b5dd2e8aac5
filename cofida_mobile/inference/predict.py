"""A model's decision for each photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Literal

from ..data import Sample, list_data
from ..data.cache import each_photo, pixels_of
from ..data.folders import photos_in
from ..data.tables import is_table
from ..description import RETAKE_REASONS
from ..errors import InputError, listing
from ..evaluation.metrics import decide
from ..reporting.spreadsheets import path_cell, text_cell, to_csv
from .batches import map_batches
from .classifier import Classifier, checked

UNREADABLE = "rows or photos that cannot be read"


@dataclass(frozen=True)
class Prediction:
    """What a model says of one photo. Act on `decision`.

    Attributes:
        path: The photo.
        label: The likeliest class on the score's side of the threshold.
        flagged: Whether the score reaches the threshold.
        score: The summed probability of the positive classes.
        probabilities: Each class's probability.
        retake: Why the photo cannot be assessed, or None: "no_lesion", "too_far", "blurred", "glare" or "too_dark".

    Example:
        >>> (photo,) = api.predict("spot.jpg").photos
        >>> print(photo.decision, photo.retake or photo.score)
    """

    path: Path
    label: str
    flagged: bool
    score: float
    probabilities: dict[str, float]
    retake: str | None

    @property
    def decision(self) -> Literal["retake", "flagged", "not_flagged"]:
        """A photo that needs a retake gets that decision whatever its score."""
        return "retake" if self.retake else "flagged" if self.flagged else "not_flagged"


@dataclass(frozen=True)
class Predictions:
    """One model's predictions for many photos.

    Attributes:
        model: The model's identity.
        task: What it flags, in words.
        positive: The classes whose probabilities sum to the score.
        threshold: The score from which a photo is flagged.
        photos: A `Prediction` for each readable photo, in the order given.
        threshold_verified: Whether the threshold was shown to reach its sensitivity. If not, `threshold_reason`
            says why.
        checks_photos: Whether the model has a retake check.

    Example:
        >>> flagged = [photo.path for photo in api.predict("photos/").photos if photo.decision == "flagged"]
    """

    model: str
    task: str
    positive: tuple[str, ...]
    threshold: float
    photos: list[Prediction]
    threshold_verified: bool
    threshold_reason: str | None
    checks_photos: bool

    def to_csv(self) -> str:
        photos = self.photos
        return to_csv(
            {
                "path": [path_cell(p.path) for p in photos],
                "label": [text_cell(p.label) for p in photos],
                **{f"p_{name}": [f"{p.probabilities[name]:.6f}" for p in photos] for name in photos[0].probabilities},
                "score": [f"{p.score:.6f}" for p in photos],
                "flagged": [str(p.flagged).lower() for p in photos],
                "retake": [p.retake or "" for p in photos],
                "model": [self.model] * len(photos),
            }
        )


def predict(model: Classifier, places: Sequence[Path]) -> tuple[Predictions, list[str]]:
    """The predictions for all that can be read, and what is wrong with the rest."""
    description, task = model.description, model.description.task
    if description.role == "teacher":
        raise InputError(f"{model.path}: this is a teacher; use the run's student.safetensors")
    samples, problems = _listed(places)
    bad: set[Sample] = set()

    def pass_over(sample: Sample, problem: str) -> None:
        bad.add(sample)
        problems.append(problem)

    read = partial(pixels_of, size=description.preprocessing.size)
    pixels = each_photo(read, samples, "Reading photos", on_error=pass_over)
    if (first := next(pixels, None)) is None:
        raise InputError(listing(UNREADABLE, problems) if problems else f"{places[0]}: holds no photos")
    outputs = map_batches(partial(checked, model.for_many_photos()), chain([first], pixels))
    probabilities, reasons = outputs.probabilities, (None, *RETAKE_REASONS)
    rows = zip(
        (sample.path for sample in samples if sample not in bad),
        (task.classes[index] for index in decide(description, probabilities)),
        description.flags(probabilities).tolist(),
        task.scores(probabilities).tolist(),
        (dict(zip(task.classes, row, strict=True)) for row in probabilities.tolist()),
        (reasons[index] for index in outputs.retakes),
        strict=True,
    )
    predictions = Predictions(
        model=model.identity,
        task=task.name,
        positive=task.positive,
        threshold=description.threshold.value,
        photos=[Prediction(*row) for row in rows],
        threshold_verified=description.threshold.verified,
        threshold_reason=description.threshold.reason,
        checks_photos=description.architecture.retake,
    )
    return predictions, problems


def _listed(places: Sequence[Path]) -> tuple[list[Sample], list[str]]:
    samples: list[Sample] = []
    problems: list[str] = []
    for are_tables, some in groupby(places, is_table):
        if not are_tables:
            samples += map(Sample, photos_in(list(some)))
        for data in (list_data(table, labelled=False) for table in some):
            samples += data.samples
            problems += data.problems
    return samples, problems
