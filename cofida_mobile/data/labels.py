"""From a data set's labels to a task's classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..description import Task
from ..errors import InputError
from .diagnoses import DIAGNOSES, MELANOMA, NO_DIAGNOSIS, NOT_MELANOMA, canonical, might_be_melanoma
from .samples import Dataset

OTHER = "other"
UNLABELLED = -1
OUTSIDE = -2  # certainly not positive, but in none of the classes


def define_task(data: Dataset, positive: Sequence[str], every_class: bool) -> Task:
    """The positive labels against the rest, or, with `every_class`, each label as a class."""
    found = sorted({sample.label for sample in data.samples if sample.label})
    wanted = tuple(dict.fromkeys(canonical(label) for label in positive))
    if not found:
        raise InputError(
            f"{data.origin}: has no labels to learn from; give class subfolders or a table with a label column"
        )
    if missing := [label for label in wanted if label not in found]:
        raise InputError(
            f"{data.origin}: no photo is labelled {missing[0]!r}; its labels are {', '.join(found)}. "
            "Name those to flag with --positive"
        )
    rest = [label for label in found if label not in wanted]
    if not rest:
        raise InputError(f"{data.origin}: every labelled photo is positive, so there is nothing to tell apart")
    if unknown := [label for label in rest if label in NO_DIAGNOSIS]:
        raise InputError(
            f"{data.origin}: {unknown[0]!r} would be learnt as a negative; leave the label empty where it is not known"
        )
    doubtful = [label for label in rest if might_be_melanoma(label)]
    if MELANOMA in wanted and doubtful:
        raise InputError(
            f"{data.origin}: is {doubtful[0]!r} a melanoma? If so, relabel it 'melanoma' or name it with "
            "--positive too; if not, relabel it 'other'"
        )
    if every_class:
        return Task(classes=tuple(found), positive=wanted, labels={label: label for label in found})
    other = f"not_{OTHER}" if OTHER in wanted else OTHER
    labels = {label: label if label in wanted else other for label in found}
    return Task(classes=(other, *wanted), positive=wanted, labels=labels)


def class_indices(data: Dataset, task: Task) -> NDArray[np.int64]:
    """Each sample's class, UNLABELLED or OUTSIDE. A label that might be positive or might not is an error."""
    classes = {label: task.classes.index(name) for label, name in task.labels.items()}
    if set(task.positive) <= DIAGNOSES:
        negative = DIAGNOSES | (NOT_MELANOMA if task.positive == (MELANOMA,) else {OTHER})
        classes = dict.fromkeys(negative, task.classes.index(OTHER) if OTHER in task.classes else OUTSIDE) | classes
    if unknown := Counter(s.label for s in data.samples if s.label and s.label not in classes):
        listed = ", ".join(f"{label!r} ({count} photos)" for label, count in unknown.most_common(12))
        raise InputError(
            f"{data.origin}: labelled for another task. The model flags {task.name}, and cannot place "
            f"{listed}. It knows {', '.join(sorted(classes))}"
        )
    return np.array([classes[s.label] if s.label else UNLABELLED for s in data.samples])
