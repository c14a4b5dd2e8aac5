"""Sorting out what `tune` was given: the task, the new camera's photos, and the useful part of the source."""

from collections.abc import Sequence
from dataclasses import replace

from cofida_mobile.data import Dataset
from cofida_mobile.data.diagnoses import MALIGNANT
from cofida_mobile.data.domains import deployed_domain, is_dermoscopic
from cofida_mobile.data.history import History
from cofida_mobile.data.labels import class_indices, define_task, lacking, positives_among, with_negatives
from cofida_mobile.data.splits import check_copies, with_splits
from cofida_mobile.description import Description, Task
from cofida_mobile.errors import InputError
from cofida_mobile.utils.progress import note

MIN_PHOTOS = 10
SOURCE_PHOTOS = {"train": 1500, "val": 700}  # more would not be seen in a run of minutes


def of_new_camera(data: Dataset, domain: str | None, fleet: bool) -> Dataset:
    """A table may also hold photos, such as dermoscopic ones, that must not shape the tuning or its threshold."""
    if domain:
        wanted = [data.domain_named(domain)]
    elif fleet:
        wanted = [name for name in data.domains if not is_dermoscopic(name)] or data.domains
    else:
        wanted = [deployed_domain(data, "--domain")]
    kept = data.having(sample for sample in data.samples if sample.domain in wanted)
    if left_out := len(data.samples) - len(kept.samples):
        note(f"Tuning to the domain {' and '.join(wanted)}. Left out {left_out} photos of other domains.")
    return kept


def choose_task(data: Dataset, old: Task, positive: Sequence[str], negative: Sequence[str], every_class: bool) -> Task:
    wanted = positive or ([MALIGNANT] if old.cancer else old.positive)
    flagged, cancer = positives_among(old.classes, wanted)
    known = not lacking(old.classes, wanted)
    if every_class or (positive and not (known and cancer == old.cancer and set(flagged) == set(old.positive))):
        return define_task(data, wanted, every_class, negative)
    try:
        class_indices(with_negatives(data, old, negative), old)
    except InputError as error:
        raise InputError(
            f"{error}\nOr state a new task with --positive or --every-class, or ignore the labels with --unlabelled"
        ) from None
    return old


def target_photos(data: Dataset, history: History, sizes: Sequence[int]) -> Dataset:
    """All are learnt from, except those that the data or the model's history keeps for testing."""
    data = history.with_its_splits(check_copies(history.recognise(data, sizes)))
    usable = [replace(s, split="train", concepts=()) for s in data.samples if s.split != "test"]
    if left_out := len(data.samples) - len(usable):
        note(f"Left out {left_out} photos of the test split.")
    if len(usable) < MIN_PHOTOS:
        raise too_few(data, len(usable))
    return data.having(sorted(usable, key=lambda sample: sample.digest))  # so that neither names nor order matter


def too_few(data: Dataset, count: int) -> InputError:
    return InputError(
        f"{data.origin}: {count} photos to learn from cannot show a camera; it takes {MIN_PHOTOS}, and 50 is better"
    )


def source_photos(data: Dataset, model: Description, task: Task, history: History, target: Dataset) -> Dataset:
    """The source's photos of the domain that the model was made for, and none of the new camera's lesions."""
    class_indices(data, task)
    if not any(sample.label for sample in data.samples):
        raise InputError(f"{data.origin}: the source needs labels")
    home = next((name for name in (model.deployed_on, model.made_for) if name in data.domains), None)
    data = data.having(sample for sample in data.samples if home in (None, sample.domain))
    new = History.of(target.samples, "train")
    data = with_splits(history.with_its_splits((history + new).recognise(data, [model.preprocessing.size], keep=False)))
    shared = History.of([replace(s, digest=s.photo) for s in target.samples], "train") + new
    taken = shared.uses(replace(data, unrelated_groups=target.unrelated_groups))
    usable = [sample for sample, use in zip(data.samples, taken, strict=True) if not use]
    usable.sort(key=lambda sample: sample.digest)
    parts = [[s for s in usable if s.split == split][:limit] for split, limit in SOURCE_PHOTOS.items()]
    if not all(parts):
        raise InputError(
            f"{data.origin}: besides the new camera's lesions, it has too few photos to train and validate on"
        )
    note(
        f"Source: {len(parts[0])} training and {len(parts[1])} validation photos"
        + (f" of its {home} domain." if home else ".")
    )
    return data.having(replace(sample, concepts=()) for part in parts for sample in part)
