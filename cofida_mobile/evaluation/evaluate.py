"""A model's metrics on labelled photos that it has not seen."""

from dataclasses import dataclass

import numpy as np

from ..choices import Protocol, SplitChoice
from ..data import Dataset
from ..data.history import History
from ..data.labels import class_indices
from ..data.splits import lesion_numbers, refuse_contradicting_copies, with_splits
from ..description import Probabilities
from ..errors import InputError
from ..inference.classifier import Classifier, classify
from ..inference.locate import is_exported
from ..utils.progress import note
from .curves import Curves
from .metrics import Metrics, measure
from .robustness import Degraded, classify_degraded

NO_TONE = "not stated"
MAX_TONES = 20


@dataclass(frozen=True)
class Evaluation:
    model: str  # its identity
    file_type: str  # "safetensors", or that of an export, which shares its checkpoint's identity
    data: str
    protocol: Protocol
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    threshold: float
    threshold_verified: bool
    threshold_reason: str | None
    split: SplitChoice
    left_out: int | None  # photos of lesions that the model has seen; None where that is unknown
    unlabelled: int
    domains: dict[str, Metrics]
    skin_tones: dict[str, dict[str, Metrics]]  # by domain and tone, where the data states tones
    curves: dict[str, Curves]  # by domain
    robustness: dict[str, dict[str, list[Degraded]]]  # by domain and degradation; empty unless asked for

    @property
    def title(self) -> str:
        return self.model if self.file_type == "safetensors" else f"{self.model}.{self.file_type}"


def evaluate(model: Classifier, data: Dataset, split: SplitChoice, robustness: bool, name: str) -> Evaluation:
    description = model.description
    class_indices(data, description.task)  # data for another task stops here
    data, left_out = unseen(model, data.with_concepts(description.architecture.concepts), split)
    data, unlabelled = labelled(data)
    classes, lesions = class_indices(data, description.task), lesion_numbers(data)
    probabilities = classify(model, data.samples)
    degraded = classify_degraded(model, data.samples) if robustness else {}
    tones = np.array([sample.skin_tone or NO_TONE for sample in data.samples])

    def metrics_of(rows: np.ndarray, predictions: Probabilities = probabilities) -> Metrics:
        return measure(description, predictions[rows], classes[rows], lesions[rows])

    domains, skin_tones, curves = {}, {}, {}
    falls: dict[str, dict[str, list[Degraded]]] = {}
    for domain in data.domains:
        rows = np.array([sample.domain == domain for sample in data.samples])
        domains[domain], curves[domain] = metrics_of(rows), Curves.of(description, probabilities[rows], classes[rows])
        if (found := np.unique(tones[rows]).tolist()) != [NO_TONE]:
            if len(found) > MAX_TONES:
                note(
                    f"{data.origin}: skin_tone has {len(found)} values; for metrics by tone, use {MAX_TONES} or fewer."
                )
            else:
                skin_tones[domain] = {tone: metrics_of(rows & (tones == tone)) for tone in found}
        for (kind, amount), predictions in degraded.items():
            curve = falls.setdefault(domain, {}).setdefault(kind, [Degraded(0.0, domains[domain])])
            curve.append(Degraded(amount, metrics_of(rows, predictions)))
    return Evaluation(
        model=model.identity,
        file_type=model.path.suffix.lower()[1:] if is_exported(model.path) else "safetensors",
        data=name,
        protocol=description.protocol,
        classes=description.task.classes,
        positive=description.task.positive,
        threshold=description.threshold.value,
        threshold_verified=description.threshold.verified,
        threshold_reason=description.threshold.reason,
        split=split,
        left_out=left_out,
        unlabelled=unlabelled,
        domains=domains,
        skin_tones=skin_tones,
        curves=curves,
        robustness=falls,
    )


def unseen(model: Classifier, data: Dataset, split: SplitChoice) -> tuple[Dataset, int | None]:
    """The photos of a split, less the lesions that the model has seen; and how many photos those were.

    Asking for `train` or `val` by name is asking for such lesions, so they stay.
    """
    history = History.find(model.path, model.identity)
    if not history.complete:
        note("Which photos trained this model is unknown here, so they are not left out: metrics may flatter it.")
    if split != "all":
        data = with_splits(history.with_its_splits(data))
        data = data.having(sample for sample in data.samples if sample.split == split)
        if not data.samples:
            raise InputError(f"{data.origin}: its {split} split is empty")
    seen = [use in ("train", "val") for use in history.uses(data)]
    if split in ("train", "val"):
        if any(seen):
            note(f"{sum(seen)} of these photos trained the model or set its threshold: metrics will flatter it.")
        return data, 0
    if all(seen):
        raise InputError(
            f"{data.origin}: every lesion in it trained the model or set its threshold; use other photos, "
            "or ask for these with --split train or --split val"
        )
    if any(seen):
        note(f"Left out {sum(seen)} photos of lesions that trained the model or set its threshold.")
    kept = data.having(sample for sample, used in zip(data.samples, seen, strict=True) if not used)
    return kept, sum(seen) if history.complete else None


def labelled(data: Dataset) -> tuple[Dataset, int]:
    """The photos that have a label, and how many have none."""
    refuse_contradicting_copies(data)
    kept = data.having(sample for sample in data.samples if sample.label)
    if not kept.samples:
        raise InputError(f"{data.origin}: has no labels; give class subfolders or a table with a label column")
    if missing := len(data.samples) - len(kept.samples):
        note(f"Left out {missing} photos that have no label.")
    return kept, missing
