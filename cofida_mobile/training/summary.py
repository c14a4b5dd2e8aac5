"""What a run is about to learn from, told before it starts."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data import Dataset, Sample, Split
from ..data.diagnoses import is_malignant
from ..data.labels import class_indices
from ..data.splits import SPLITS, lesion_numbers
from ..decision.threshold import support
from ..description import Description, Task


@dataclass(frozen=True)
class Count:
    """The photos of one class, domain and split. `lesions` and `patients` are None where the data names none."""

    name: str
    domain: str
    split: Split
    photos: int
    lesions: int | None
    patients: int | None


@dataclass(frozen=True)
class Summary:
    """A data set as `train` would use it.

    Attributes:
        task: The classes, and which of them are flagged.
        target_domain: The domain whose validation photos set the threshold.
        counts: Photos, lesions and patients by class, domain and split.
        labels: For each class, the number of photos of each label that went into it.
        copies: Each set of files that show one photo.
        remarks: What was passed over, and why.
        support: The sensitivity that the validation photos can support, in a sentence.

    Example:
        >>> summary = api.check_data("lesions.csv", positive=["cancer"])
        >>> print(summary.support, len(summary.copies))
    """

    task: Task
    target_domain: str | None
    counts: list[Count]
    labels: dict[str, dict[str, int]]
    copies: list[list[str]]
    remarks: tuple[str, ...]
    support: str

    @classmethod
    def of(cls, data: Dataset, model: Description, sensitivity: float | None) -> Self:
        task, classes = model.task, class_indices(data, model.task)
        cells: dict[tuple[str, str, int], list[Sample]] = defaultdict(list)
        labels: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        files = defaultdict(set)
        for sample, index in zip(data.samples, classes.tolist(), strict=True):
            name = task.classes[index] if index >= 0 else "(none)"
            cells[name, sample.domain, SPLITS.index(sample.split or "train")].append(sample)
            labels[name][sample.label or "no label"] += 1
            files[sample.photo].add(sample.path)

        validates = np.array([sample.split == "val" for sample in data.samples])
        deployed = validates & np.array([sample.domain == model.deployed_on for sample in data.samples])
        rows = deployed if task.is_positive(classes[deployed]).any() else validates
        return cls(
            task=task,
            target_domain=model.deployed_on,
            counts=[_count(name, domain, SPLITS[split], some) for (name, domain, split), some in sorted(cells.items())],
            labels={name: dict(counts) for name, counts in sorted(labels.items())},
            copies=[sorted(map(str, paths)) for paths in files.values() if len(paths) > 1],
            remarks=data.remarks,
            support=support(task, classes[rows], lesion_numbers(data)[rows], sensitivity),
        )

    def announcement(self) -> list[str]:
        photos = {split: sum(count.photos for count in self.counts if count.split == split) for split in SPLITS}
        lines = [
            f"{sum(photos.values())} photos: {photos['train']} train, {photos['val']} validation, {photos['test']} "
            f"test. Target domain: {self.target_domain}."
        ]
        for name, labels in self.labels.items():
            listed = ", ".join(f"{label} {count}" for label, count in labels.items())
            lines.append(f"  class {name}{' (flagged)' if name in self.task.positive else ''}: {listed}")
        negatives = (
            label for name, labels in self.labels.items() if name not in self.task.positive for label in labels
        )
        if cancers := list(filter(is_malignant, negatives)):
            lines.append(
                f"These cancers will not be flagged: {', '.join(cancers)}. `--positive cancer` flags them all."
            )
        if self.copies:
            lines.append(f"{len(self.copies)} photos have copies, which stay in one split.")
        if not any(count.lesions or count.patients for count in self.counts):
            lines.append("No lesion or patient is named, so each photo counts as its own lesion in the split.")
        return [*lines, self.support]


def _count(name: str, domain: str, split: Split, samples: list[Sample]) -> Count:
    lesions = {(sample.group, sample.lesion) for sample in samples if sample.lesion}
    patients = {sample.group for sample in samples if sample.group and sample.group != sample.lesion}
    return Count(name, domain, split, len(samples), len(lesions) or None, len(patients) or None)
