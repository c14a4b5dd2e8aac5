"""A model's metrics on labelled photos that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from ..choices import Protocol, SplitChoice
from ..data import Dataset
from ..data.diagnoses import MELANOMA, diagnosis_of
from ..data.history import History
from ..data.labels import OTHER, class_indices
from ..data.splits import check_copies, lesion_numbers, with_splits
from ..description import Estimate, Outputs, Task
from ..errors import InputError
from ..inference.classifier import Classifier, classify
from ..inference.locate import is_exported
from ..utils.progress import note
from .curves import Curves
from .metrics import TOO_FEW, Metrics, auroc_by_weights, estimate_of, measure, predictive_values, share_of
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
        simulated: Whether Core ML was simulated.
        notes: All of the above that a reader of the figures must know, in sentences.
        domains: The `Metrics` of each domain.
        diagnoses: By domain and diagnosis, the share of photos that are flagged.
        melanoma_against_nevus: By domain, the AUROC on those two alone, which is the hard case.
        prevalence, predictive_values: By domain, the "positive" and "negative" one, at that prevalence.
        tone_scale: What the skin tones are, and which end is dark.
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
    simulated: bool
    notes: list[str]
    domains: dict[str, Metrics]
    diagnoses: dict[str, dict[str, Estimate]]
    melanoma_against_nevus: dict[str, Estimate]
    prevalence: float | None
    predictive_values: dict[str, dict[str, Estimate]]
    tone_scale: str
    skin_tones: dict[str, dict[str, Metrics]]
    curves: dict[str, Curves]
    robustness: dict[str, dict[str, list[Degraded]]]

    @property
    def title(self) -> str:
        return self.model if self.file_type == "safetensors" else f"{self.model}.{self.file_type}"

    def headline(self, domain: str) -> str:
        """The domain's result in a sentence, with the positive diagnosis that is missed most."""
        metrics, shares = self.domains[domain], self.diagnoses[domain]
        if metrics.recall is None or metrics.specificity is None:
            return "These photos are of one class only, so AUROC cannot be measured."
        found = f"It flags {metrics.recall:.0%} of {metrics.positives} positive photos"
        flagged = {name: share for name, share in shares.items() if name in self.positive and share.n >= TOO_FEW}
        if len(flagged) > 1:
            name = min(flagged, key=lambda name: flagged[name].value)
            found += f" (least for {name}: {flagged[name].value:.0%} of {flagged[name].n})"
        return f"{found}, and {1 - metrics.specificity:.0%} of the {metrics.n - metrics.positives} others."

    def next_step(self) -> str:
        if not self.leakage_checked:
            return (
                "Run `cofida-mobile history` where the model was trained, copy that file beside it, and evaluate again."
            )
        if not self.threshold_verified:
            return "Verify a threshold on other labelled photos of this camera, with `cofida-mobile threshold`."
        return "To know whether it may replace a model that you ship, evaluate it with `--baseline THAT_MODEL`."


@dataclass(frozen=True)
class Chosen:
    """The labelled photos of a split that none of some models has seen."""

    data: Dataset
    split: SplitChoice
    left_out: int | None  # for having been seen. None where some model's history is not known
    unlabelled: int

    @classmethod
    def of(cls, models: Sequence[Classifier], data: Dataset, split: SplitChoice) -> Self:
        for model in models:
            class_indices(data, model.description.task)  # data for another task stops here
        histories = [History.find(model.path, model.identity) for model in models]
        for model in (model for model, history in zip(models, histories, strict=True) if not history.complete):
            note(
                f"Which photos trained the model {model.identity} is unknown here, so they are not left out: metrics "
                "may flatter it. `cofida-mobile history` carries that record from the machine that trained it."
            )
        data, left_out = _unseen(reduce(add, histories), data, split, models[0].description.preprocessing.size)
        data, unlabelled = labelled(data)
        return cls(data, split, left_out, unlabelled)

    def notes(self, models: Sequence[Classifier]) -> list[str]:
        """What a reader of the figures must know of how they came about."""
        inflated = self.split in ("train", "val")
        said = {
            "Leakage is unchecked: the training photos are unknown, so the figures may flatter.": self.left_out is None,
            "Lesions that the model has seen are included, which inflates the figures.": inflated,
            f"{self.left_out} photos of lesions that the model has seen are left out.": self.left_out,
            f"{self.unlabelled} photos have no label, and are left out.": self.unlabelled,
            "Core ML was simulated, since it runs only on macOS.": any(model.simulated for model in models),
        }
        return [sentence for sentence, holds in said.items() if holds]


def evaluate(model: Classifier, chosen: Chosen, name: str, robustness: bool, prevalence: float | None) -> Evaluation:
    description, notes = model.description, chosen.notes([model])
    data = chosen.data.with_concepts(description.architecture.concepts)
    classes, lesions = class_indices(data, description.task), lesion_numbers(data)
    outputs = classify(model, data.samples)
    probabilities, flagged = outputs.probabilities, description.flags(outputs.probabilities)
    degraded = classify_degraded(model, data.samples) if robustness else {}
    tones = np.array([sample.skin_tone or NO_TONE for sample in data.samples])

    names, task = diagnoses_of(data, description.task), description.task
    own = probabilities[:, task.classes.index(MELANOMA)] if MELANOMA in task.classes else task.scores(probabilities)

    def metrics_of(rows: np.ndarray, said: Outputs = outputs) -> Metrics:
        retakes = said.retakes[rows] > 0 if description.architecture.retake else None
        return measure(description, said.probabilities[rows], classes[rows], lesions[rows], retakes)

    domains, diagnoses, skin_tones, curves, hard_case, predictive = {}, {}, {}, {}, {}, {}
    falls: dict[str, dict[str, list[Degraded]]] = {}
    for domain in data.domains:
        rows = np.array([sample.domain == domain for sample in data.samples])
        domains[domain], curves[domain] = metrics_of(rows), Curves.of(description, probabilities[rows], classes[rows])
        diagnoses[domain] = {
            name: share_of(flagged[some], lesions[some])
            for name in np.unique(names[rows]).tolist()
            for some in [rows & (names == name)]
        }
        pair = rows & np.isin(names, [MELANOMA, "nevus"])
        if pair.any() and (area := estimate_of(auroc_by_weights(names[pair] == MELANOMA, own[pair]), lesions[pair])):
            hard_case[domain] = area
        if prevalence:
            predictive[domain] = predictive_values(
                task.is_positive(classes[rows]), flagged[rows], lesions[rows], prevalence
            )
        if (found := np.unique(tones[rows]).tolist()) != [NO_TONE]:
            if len(found) > MAX_TONES:
                notes.append(f"skin_tone has {len(found)} values; for metrics by tone, use {MAX_TONES} or fewer.")
                note(f"{data.origin}: {notes[-1]}")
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
        split=chosen.split,
        leakage_checked=chosen.left_out is not None,
        left_out=chosen.left_out,
        unlabelled=chosen.unlabelled,
        simulated=model.simulated,
        notes=notes,
        domains=domains,
        diagnoses=diagnoses,
        melanoma_against_nevus=hard_case,
        prevalence=prevalence,
        predictive_values=predictive,
        tone_scale=tone_scale(data),
        skin_tones=skin_tones,
        curves=curves,
        robustness=falls,
    )


def diagnoses_of(data: Dataset, task: Task) -> np.ndarray:
    """Never a label's own text, which may name a patient."""
    labels = zip(data.samples, class_indices(data, task), strict=True)
    return np.array(
        [diagnosis_of(s.label or "") or (task.classes[index] if index >= 0 else OTHER) for s, index in labels]
    )


def tone_scale(data: Dataset) -> str:
    return data.tone_scale or "The data's own scale, which does not say which end is dark"


def _unseen(history: History, data: Dataset, split: SplitChoice, size: int) -> tuple[Dataset, int | None]:
    """The photos of a split, less the lesions in the history; and how many photos those were.

    Asking for `train` or `val` by name is asking for such lesions, so they stay.
    """
    data = history.recognise(data, [size])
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
