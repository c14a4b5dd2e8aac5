"""A model's metrics on labelled photos that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from ..choices import Protocol, SplitChoice
from ..data import Dataset
from ..data.diagnoses import diagnosis_of
from ..data.history import History
from ..data.labels import OTHER, class_indices
from ..data.splits import check_copies, lesion_numbers, with_splits
from ..description import Estimate, Outputs, Task
from ..errors import InputError
from ..inference.classifier import Classifier, classify
from ..inference.locate import is_exported
from ..utils.progress import note
from .curves import Curves
from .metrics import Metrics, measure, share_of
from .robustness import Degraded, classify_degraded

NO_TONE = "not stated"
MAX_TONES = 20


@dataclass(frozen=True)
class Evaluation:
    """One model's metrics on one data set. `evaluate --json` writes these fields.

    Attributes:
        model, file_type: Its identity, and "safetensors" or the export's suffix.
        data, split: The data set's name, and which part of it was scored.
        protocol: Whether the target domain's labels trained the model.
        task, classes, positive, threshold: What it flags, and from which score.
        threshold_verified: Whether that was shown to reach its sensitivity. If not, `threshold_reason` says why.
        leakage_checked: Whether the record of the model's training photos was found.
        left_out: The number of photos of lesions that the model has seen. None without that record.
        unlabelled: The number of photos that were left out for having no label.
        domains: The `Metrics` of each domain.
        diagnoses: By domain and diagnosis, the share of photos that are flagged.
        skin_tones: The metrics by domain and tone, where the data states tones.
        curves: By domain, the ROC curve, the reliability bins and the confusion matrix.
        robustness: By domain and degradation, the metrics at each strength. Empty unless asked for.

    Example:
        >>> result = api.evaluate("pad_ufes_20")
        >>> print(result.diagnoses["clinical"]["melanoma"], result.domains["clinical"].retakes)
    """

    model: str
    file_type: str
    data: str
    protocol: Protocol
    task: str
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    threshold: float
    threshold_verified: bool
    threshold_reason: str | None
    split: SplitChoice
    leakage_checked: bool
    left_out: int | None
    unlabelled: int
    domains: dict[str, Metrics]
    diagnoses: dict[str, dict[str, Estimate]]
    skin_tones: dict[str, dict[str, Metrics]]
    curves: dict[str, Curves]
    robustness: dict[str, dict[str, list[Degraded]]]

    @property
    def title(self) -> str:
        return self.model if self.file_type == "safetensors" else f"{self.model}.{self.file_type}"


def evaluate(model: Classifier, data: Dataset, split: SplitChoice, robustness: bool, name: str) -> Evaluation:
    description = model.description
    class_indices(data, description.task)  # data for another task stops here
    data, left_out = unseen(model, data.with_concepts(description.architecture.concepts), split)
    data, unlabelled = labelled(data)
    classes, lesions = class_indices(data, description.task), lesion_numbers(data)
    outputs = classify(model, data.samples)
    probabilities, flagged = outputs.probabilities, description.flags(outputs.probabilities)
    degraded = classify_degraded(model, data.samples) if robustness else {}
    tones = np.array([sample.skin_tone or NO_TONE for sample in data.samples])

    names = np.array(
        [_diagnosis(s.label or "", i, description.task) for s, i in zip(data.samples, classes, strict=True)]
    )

    def metrics_of(rows: np.ndarray, said: Outputs = outputs) -> Metrics:
        retakes = said.retakes[rows] > 0 if description.architecture.retake else None
        return measure(description, said.probabilities[rows], classes[rows], lesions[rows], retakes)

    domains, diagnoses, skin_tones, curves = {}, {}, {}, {}
    falls: dict[str, dict[str, list[Degraded]]] = {}
    for domain in data.domains:
        rows = np.array([sample.domain == domain for sample in data.samples])
        domains[domain], curves[domain] = metrics_of(rows), Curves.of(description, probabilities[rows], classes[rows])
        diagnoses[domain] = {
            name: share_of(flagged[some], lesions[some])
            for name in np.unique(names[rows]).tolist()
            for some in [rows & (names == name)]
        }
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
        task=description.task.name,
        classes=description.task.classes,
        positive=description.task.positive,
        threshold=description.threshold.value,
        threshold_verified=description.threshold.verified,
        threshold_reason=description.threshold.reason,
        split=split,
        leakage_checked=left_out is not None,
        left_out=left_out,
        unlabelled=unlabelled,
        domains=domains,
        diagnoses=diagnoses,
        skin_tones=skin_tones,
        curves=curves,
        robustness=falls,
    )


def _diagnosis(label: str, index: int, task: Task) -> str:
    """Never the label's own text, which may name a patient."""
    return diagnosis_of(label) or (task.classes[index] if index >= 0 else OTHER)


def unseen(model: Classifier, data: Dataset, split: SplitChoice) -> tuple[Dataset, int | None]:
    """The photos of a split, less the lesions that the model has seen; and how many photos those were.

    Asking for `train` or `val` by name is asking for such lesions, so they stay.
    """
    history = History.find(model.path, model.identity)
    if not history.complete:
        note(
            "Which photos trained this model is unknown here, so they are not left out: metrics may flatter it. "
            "`cofida-mobile history` carries that record from the machine that trained it."
        )
    data = history.recognise(data, [model.description.preprocessing.size])
    if split != "all":
        data = with_splits(history.with_its_splits(data))
        data = data.having(sample for sample in data.samples if sample.split == split)
        if not data.samples:
            raise InputError(f"{data.origin}: its {split} split is empty")
    seen = [use in ("train", "val") for use in history.uses(data)]
    if split in ("train", "val"):
        if any(seen):
            note(f"{sum(seen)} of these photos trained the model or set its threshold: metrics will flatter it.")
        return data, 0 if history.complete else None
    if all(seen):
        raise InputError(
            f"{data.origin}: every lesion in it trained the model or set its threshold; use other photos, "
            "or ask for these with --split train or --split val. If its patients only share their names with the "
            "model's, add --unrelated-groups"
        )
    if any(seen):
        note(f"Left out {sum(seen)} photos of lesions that trained the model or set its threshold.")
        by_photo = history.uses(replace(data, unrelated_groups=True))
        if named := sum(seen) - sum(use in ("train", "val") for use in by_photo):
            note(f"{named} of those share only a group's name with them. To keep these, add --unrelated-groups.")
    kept = data.having(sample for sample, used in zip(data.samples, seen, strict=True) if not used)
    return kept, sum(seen) if history.complete else None


def labelled(data: Dataset) -> tuple[Dataset, int]:
    """The photos that have a label, and how many have none."""
    check_copies(data)
    kept = data.having(sample for sample in data.samples if sample.label)
    if not kept.samples:
        raise InputError(f"{data.origin}: has no labels; give class subfolders or a table with a label column")
    if missing := len(data.samples) - len(kept.samples):
        note(f"Left out {missing} photos that have no label.")
    return kept, missing
