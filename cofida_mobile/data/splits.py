"""The 70:15:15 split: stratified, with every photo of a lesion or patient in one part."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..errors import refuse
from ..utils.progress import note
from .diagnoses import diagnosis_of
from .samples import Dataset, Sample, Split

SPLIT_NAMES: dict[str, Split] = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
SPLITS: tuple[Split, ...] = ("train", "val", "test")
HELD_OUT = 0.15


def _components(links: Iterable[tuple[str, str]]) -> Callable[[str], str]:
    """Gives each key the same name as all that it is linked to, directly or not (union-find)."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.get(key, key) != key:
            parent[key] = parent.get(parent[key], parent[key])
            key = parent[key]
        return key

    for a, b in links:
        parent[root(a)] = root(b)
    return root


def lesions(data: Dataset) -> list[list[int]]:
    """Indices of the samples that belong together: they share a group, or are copies of one photo."""
    root = _components((sample.photo, f"group {sample.group}") for sample in data.samples if sample.group)
    members = defaultdict(list)
    for index, sample in enumerate(data.samples):
        members[root(sample.photo)].append(index)
    return list(members.values())


def lesion_numbers(data: Dataset) -> NDArray[np.intp]:
    numbers = np.zeros(len(data.samples), np.intp)
    for number, unit in enumerate(lesions(data)):
        numbers[unit] = number
    return numbers


def with_splits(data: Dataset) -> Dataset:
    """Keep the splits that the data states, and draw the rest. The order of the rows does not matter."""
    data = check_copies(data)
    units = [[data.samples[index] for index in unit] for unit in lesions(data)]
    stated = [{sample.split for sample in unit if sample.split} for unit in units]
    crossing = [unit for unit, splits in zip(units, stated, strict=True) if len(splits) > 1]
    refuse(
        f"{data.origin}: lesions or copies of one photo that stand in two splits",
        [", ".join(f"{s.path} ({s.split})" for s in unit) for unit in crossing if not _under_several_names(unit)],
    )
    if crossing:
        data = data.remarking(
            f"{len(crossing)} lesions stand in two splits under different names, with a copy of one photo. "
            "Each goes wholly to the split that is held out further."
        )
        note(data.remarks[-1])
    decided = [(unit, max(splits, key=SPLITS.index)) for unit, splits in zip(units, stated, strict=True) if splits]
    decided += _draw([unit for unit, splits in zip(units, stated, strict=True) if not splits], ("val", "test"))
    if all(stated) and not any("val" in splits for splits in stated):  # the common train/ and test/ folders
        decided += _draw([unit for unit, split in decided if split == "train"], ("val",))
    split_of = {sample.photo: split for unit, split in decided for sample in unit}
    return data.having(replace(sample, split=split_of[sample.photo]) for sample in data.samples)


def _under_several_names(unit: list[Sample]) -> bool:
    """As when two public sets hold one lesion. Each name by itself keeps to one split, so nobody made a mistake."""
    named = {(sample.group, sample.split) for sample in unit if sample.split}
    return all(group for group, _ in named) and len(named) == len(dict(named))


def _draw(units: list[list[Sample]], held_out: tuple[Split, ...]) -> list[tuple[list[Sample], Split]]:
    frequency = Counter(sample.label for unit in units for sample in unit)
    strata = defaultdict(list)
    for unit in sorted(units, key=_lot):
        labels = {sample.label for sample in unit if sample.label}
        strata[min(labels, key=lambda label: (frequency[label], label), default=None)].append(unit)
    drawn: list[tuple[list[Sample], Split]] = []
    for stratum in strata.values():
        each = max(round(HELD_OUT * len(stratum)), len(stratum) > len(held_out))
        parts = [split for split in held_out for _ in range(each)]
        drawn += [(unit, parts[rank] if rank < len(parts) else "train") for rank, unit in enumerate(stratum)]
    return drawn


def _lot(unit: list[Sample]) -> bytes:
    return hashlib.sha256(min(sample.group or sample.photo for sample in unit).encode()).digest()


def check_copies(data: Dataset) -> Dataset:
    """Copies of one photo with different labels are an error, with two exceptions that are only remarked on.

    One patient's two files may show neighbouring lesions, and a public set stays as it was published.
    """
    copies, wrong, kept = defaultdict(list), list[str](), list[str]()
    for sample in data.samples:
        if sample.label:
            copies[sample.photo, sample.box].append(sample)
    for same in copies.values():
        if len({diagnosis_of(sample.label or "") or sample.label for sample in same}) > 1:
            one_patient = same[0].group and len({s.group for s in same}) == 1 < len({s.digest for s in same})
            (kept if data.published or one_patient else wrong).append(", ".join(f"{s.path} ({s.label})" for s in same))
    heading = f"{data.origin}: copies of one photo with different labels"
    refuse(heading, wrong)
    if kept and not any(remark.startswith(heading) for remark in data.remarks):
        note(remark := f"{heading} were kept, in one split ({len(kept)}), such as {kept[0]}")
        return data.remarking(remark)
    return data
