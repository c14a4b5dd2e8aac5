"""Photos in class subfolders, or in a folder with no labels."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, refuse
from ..imaging.formats import RAW_SUFFIXES, SIGNATURE_BYTES, reader_for
from ..imaging.photos import SUFFIXES
from ..utils.progress import note
from .diagnoses import canonical, diagnosis_of
from .labels import OTHER
from .names import group_name
from .samples import Dataset, Sample
from .splits import SPLIT_NAMES
from .tables import TABLE_SUFFIXES

# Pictures that we cannot decode. They count as photos, so that each is refused by name and none is dropped unseen.
_OTHER_PICTURES = RAW_SUFFIXES | {".gif", ".jxl", ".jp2", ".dcm", ".psd"}
# Where operating systems and network drives keep thumbnails, deleted files and snapshots.
_SYSTEM_FOLDERS = (
    ".",
    "@",
    "__macosx",
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "system volume information",
    "lost+found",
)
MAX_LESION_PHOTOS = 100  # a subfolder with more is a batch, and not one lesion or patient


@dataclass(frozen=True)
class Contents:
    photos: list[Path]
    tables: list[Path]
    remarks: tuple[str, ...]


def contents_of(folder: Path) -> Contents:
    """All that lies below a folder, in a fixed order, through links but never round in a loop."""
    photos, tables, others, visited = [], [], Counter[str](), {folder.resolve()}

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        below = []
        for name in sorted(folders):
            if name.casefold().startswith(_SYSTEM_FOLDERS):
                others["system folders"] += 1
            elif (real := Path(parent, name).resolve()) in visited:
                others["links to a folder already read"] += 1
            else:
                visited.add(real)
                below.append(name)
        folders[:] = below
        paths = [Path(parent, name) for name in sorted(files)]
        developed = {path.stem for path in paths if path.suffix.lower() in SUFFIXES}
        for path in paths:
            suffix = path.suffix.lower()
            if path.name.startswith((".", "~$")):
                others["hidden"] += 1
            elif suffix in RAW_SUFFIXES and path.stem in developed:
                others["RAW files beside their photo"] += 1
            elif suffix in TABLE_SUFFIXES:
                tables.append(path)
            elif suffix in SUFFIXES or suffix in _OTHER_PICTURES or _starts_as_a_photo(path):
                photos.append(path)
            else:
                others[suffix or "without extension"] += 1
    counts = ", ".join(f"{count} {kind}" for kind, count in others.most_common())
    return Contents(photos, tables, (f"{folder}: passed over what is not a photo: {counts}",) if others else ())


def _starts_as_a_photo(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path}: a link to {path.readlink()}, which does not exist; mend or remove it")
    if not path.is_file():  # reading a pipe would wait for ever
        return False
    with path.open("rb") as file:
        return reader_for(file.read(SIGNATURE_BYTES)) is not None


def read(folder: Path, labelled: bool) -> Dataset:
    """`FOLDER/photo`, `FOLDER/label/photo` or `FOLDER/label/lesion/photo`, with or without split folders above."""
    contents, depth = contents_of(folder), len(folder.parts)
    photos = {path: path.parts[depth:-1] if labelled else () for path in contents.photos}
    presplit = all(parents and parents[0].casefold() in SPLIT_NAMES for parents in photos.values())
    loose = [path for path, parents in photos.items() if not parents]
    if loose and len(loose) < len(photos):
        raise InputError(
            f"{folder}: has photos in class subfolders and {len(loose)} beside them, such as "
            f"{loose[0].name}; move each into the folder of its class"
        )
    sizes = Counter(parents[:end] for parents in photos.values() for end in range(2, len(parents) + 1))
    samples = []
    for path, parents in photos.items():
        split = SPLIT_NAMES[parents[0].casefold()] if presplit else None
        label, *inner = parents[presplit:] or [""]
        ends = range(presplit + 2, len(parents) + 1)
        small = (name for name, end in zip(inner, ends, strict=True) if sizes[parents[:end]] <= MAX_LESION_PHOTOS)
        samples.append(Sample(path, canonical(label) or None, group_name(next(small, "")), split=split))
    remarks = [*contents.remarks, *_unread_tables(folder, contents.tables, {s.label for s in samples if s.label})]
    if groups := {sample.group for sample in samples if sample.group}:
        remarks.append(f"{folder}: took the {len(groups)} folders inside the class folders for lesions or patients")
    return Dataset(folder, tuple(samples), remarks=tuple(remarks))


def _unread_tables(folder: Path, tables: Sequence[Path], labels: set[str]) -> list[str]:
    if not tables:
        return []
    names = ", ".join(str(table.relative_to(folder)) for table in tables[:5])
    if unknown := sorted(label for label in labels if not diagnosis_of(label) and label != OTHER):
        raise InputError(
            f"{folder}: the labels could be in {names}, or be folder names such as {unknown[0]!r}. For the first, give "
            "the table instead of the folder; for the second, move the table out"
        )
    return [
        f"{folder}: did not read {len(tables)} tables ({names}). To use a table's labels and groups, give the table"
    ]


def photos_in(places: Sequence[Path]) -> list[Path]:
    """The files among `places`, and the photos below the folders."""
    refuse("no such file or folder", [str(place) for place in places if not place.exists()])
    paths = []
    for place in places:
        contents = contents_of(place) if place.is_dir() else Contents([place], [], ())
        for remark in (*contents.remarks, *_unread_tables(place, contents.tables, set())):
            note(remark)
        paths += contents.photos
    if not paths:
        raise InputError(f"{', '.join(map(str, places))}: no photos there")
    return paths
