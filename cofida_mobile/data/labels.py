"""From a data set's labels to a task's classes.

Nothing is a negative by default: it is a diagnosis that we know, or one that the user named.
"""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..description import OUTSIDE, OUTSIDE_POSITIVE, UNLABELLED, Task
from ..errors import InputError, refuse
from .diagnoses import BENIGN, MALIGNANT, MELANOMA, canonical, diagnosis_of, is_malignant, nearest
from .samples import Dataset

OTHER = "other"
_OPPOSITES = {"0": "1", "false": "true", "no": "yes", "negative": "positive"}  # naming the one names the other


def relabelled(data: Dataset, meanings: Mapping[str, str]) -> Dataset:
    """An empty meaning takes the label away."""
    new = {canonical(label): canonical(meaning) or None for label, meaning in meanings.items()}
    return data.having(replace(s, label=new[s.label]) if s.label in new else s for s in data.samples)


def positives_among(names: Collection[str], asked: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    """Those of `names` that `--positive` means, and whether it means every cancer. A diagnosis covers its subtypes."""
    wanted = [canonical(label) for label in asked]
    cancer = any(diagnosis_of(label) == MALIGNANT for label in wanted)
    named = [name for label in wanted for name in sorted(names) if label in (name, diagnosis_of(name))]
    return tuple(dict.fromkeys([*named, *(name for name in sorted(names) if cancer and is_malignant(name))])), cancer


def lacking(names: Collection[str], asked: Sequence[str]) -> list[str]:
    """Those of `asked` that mean none of `names`."""
    return [label for label in asked if not positives_among(names, [label])[0]]


def define_task(data: Dataset, positive: Sequence[str], every_class: bool, negative: Sequence[str] = ()) -> Task:
    """The positive labels against the rest, or, with `every_class`, each label as a class."""
    found = sorted({sample.label for sample in data.samples if sample.label})
    if not found:
        raise InputError(
            f"{data.origin}: has no labels to learn from; give class subfolders or a table with a label column"
        )
    if missing := lacking(found, positive):
        raise InputError(
            f"{data.origin}: no photo is labelled {canonical(missing[0])!r}; its labels are {', '.join(found[:30])}. "
            "Name those to flag with --positive"
        )
    labels, cancer = positives_among(found, positive)
    asked, named = ({canonical(label) for label in given} for given in (positive, negative))
    if both := named & set(labels):
        raise InputError(f"{data.origin}: {min(both)!r} is named as both positive and negative")
    # A subtype joins its diagnosis, unless it was asked for by its own name.
    flagged = tuple(dict.fromkeys(label if label in asked else diagnosis_of(label) or label for label in labels))
    rest = [label for label in found if label not in labels]
    if not rest:
        raise InputError(f"{data.origin}: every labelled photo is positive, so there is nothing to tell apart")
    other = f"not_{OTHER}" if OTHER in flagged else OTHER
    task = Task(classes=(other, *flagged), positive=flagged, cancer=cancer)
    _refuse_unplaced(data, task, [label for label in rest if label not in named and class_of(label, task) is None])
    return task.changed(classes=tuple(sorted([*rest, *flagged]))) if every_class else task


def with_negatives(data: Dataset, task: Task, negative: Sequence[str]) -> Dataset:
    """The user's own negatives join the class of the rest, unless they are classes themselves."""
    rest = _rest(task)
    unplaced = (label for label in negative if class_of(canonical(label), task) is None)
    return relabelled(data, dict.fromkeys(unplaced, task.classes[rest] if rest >= 0 else OTHER))


def class_indices(data: Dataset, task: Task) -> NDArray[np.int64]:
    """Each sample's class, UNLABELLED, OUTSIDE or OUTSIDE_POSITIVE. A label that might be either is an error."""
    classes = {label: class_of(label, task) for label in {sample.label for sample in data.samples} if label}
    _refuse_unplaced(data, task, [label for label, index in classes.items() if index is None])
    return np.array([classes[s.label] if s.label else UNLABELLED for s in data.samples])


def class_of(label: str, task: Task) -> int | None:
    """None for a label that might be positive or might not."""
    diagnosis, malignant = diagnosis_of(label), is_malignant(label)
    for name in (label, diagnosis):
        if name in task.classes:
            return task.classes.index(name)
    if malignant and (task.cancer or MALIGNANT in task.positive):
        return task.classes.index(MALIGNANT) if MALIGNANT in task.positive else OUTSIDE_POSITIVE
    if label in task.labels:
        return task.classes.index(task.labels[label])
    if malignant:  # "suspicious" or "1" may well cover a cancer
        negative = diagnosis != MALIGNANT and all(map(diagnosis_of, task.positive))
    elif diagnosis == BENIGN:
        negative = all(is_malignant(name) is not False for name in task.positive)
    elif diagnosis == "non_melanoma":
        negative = task.positive == (MELANOMA,) and not task.cancer
    else:
        negative = malignant is False or label == OTHER or _OPPOSITES.get(label) in task.positive
    return _rest(task) if negative else None


def _rest(task: Task) -> int:
    names = (name for name in (OTHER, f"not_{OTHER}", BENIGN) if name in task.classes and name not in task.positive)
    return next(map(task.classes.index, names), OUTSIDE)


def _refuse_unplaced(data: Dataset, task: Task, labels: Sequence[str]) -> None:
    if not (unplaced := set(labels)):
        return
    counts = Counter(sample.label for sample in data.samples if sample.label in unplaced)

    def advice(label: str, count: int) -> str:
        alike = nearest(label)
        option = shlex.quote(f"{label}={alike[0] if alike else 'DIAGNOSIS'}")
        return f"{label!r} ({count} photos): --relabel {option}" + "".join(f", or {name}" for name in alike[1:])

    refuse(
        f"{data.origin}: the model flags {task.name}, and these labels might mean that or might not. Say what each "
        "means with --relabel LABEL=DIAGNOSIS. `LABEL=other` is a negative, and `LABEL=` is no diagnosis",
        [advice(label or "", count) for label, count in counts.most_common(30)],
    )
