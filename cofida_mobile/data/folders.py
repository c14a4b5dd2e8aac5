"""Photos in class subfolders, or in a folder with no labels."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from ..errors import InputError, refuse
from ..imaging.photos import SUFFIXES
from ..utils.progress import note
from .diagnoses import canonical
from .samples import Dataset, Sample
from .splits import SPLIT_NAMES

# Pictures that we cannot decode. Passing over them would drop a patient's photo silently.
_OTHER_PICTURES = frozenset({".gif", ".jxl", ".dcm"})
MAX_PATH_LENGTH = 1000


def walk(folder: Path) -> Iterator[Path]:
    """Every file below `folder`, in a fixed order, through links but never round in a loop."""
    visited = set()

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and Path(parent, name).resolve() not in visited
        )
        yield from (Path(parent, name) for name in sorted(files))


def find_photos(folder: Path) -> list[Path]:
    """The photos below a folder. Videos, sidecars and hidden files are passed over, and counted."""
    photos, others = [], Counter[str]()
    for path in walk(folder):
        if path.name.startswith("."):
            others["hidden"] += 1
        elif path.suffix.lower() in SUFFIXES or path.suffix.lower() in _OTHER_PICTURES:
            photos.append(path)
        else:
            others[path.suffix.lower() or "without extension"] += 1
    if others:
        counts = ", ".join(f"{count} {kind}" for kind, count in others.most_common())
        note(f"{folder}: passed over files that are not photos: {counts}")
    return photos


def read(folder: Path, labelled: bool) -> Dataset:
    """`FOLDER/photo`, `FOLDER/label/photo` or `FOLDER/split/label/photo`."""
    photos = {path: path.relative_to(folder).parts[:-1] if labelled else () for path in find_photos(folder)}
    loose = [path for path, parents in photos.items() if not parents]
    if loose and len(loose) < len(photos):
        raise InputError(
            f"{folder}: has photos in class subfolders and {len(loose)} beside them, such as "
            f"{loose[0].name}; move each into the folder of its class"
        )
    presplit = all(parents and parents[0].casefold() in SPLIT_NAMES for parents in photos.values())
    samples = []
    for path, parents in photos.items():
        split = SPLIT_NAMES[parents[0].casefold()] if presplit else None
        labels = parents[1:] if presplit else parents
        samples.append(Sample(path, canonical(labels[0]) if labels else None, split=split))
    return Dataset.of(folder, samples)


def photos_in(places: Sequence[Path]) -> list[Path]:
    """The files among `places`, and the photos below the folders."""
    refuse("no such file or folder", [str(place) for place in places if not place.exists()])
    paths = [path for place in places for path in (find_photos(place) if place.is_dir() else [place])]
    if not paths:
        raise InputError(f"{', '.join(map(str, places))}: no photos there")
    return paths


def path_finder(folder: Path) -> Callable[[str], Path]:
    """Follows a table's paths as the system that it was typed on would: Windows and macOS ignore letter case,
    and an accent has two spellings in Unicode.
    """

    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    @cache
    def listing(parent: Path) -> dict[str, list[Path]]:
        entries = defaultdict(list)
        for path in parent.iterdir() if os.path.isdir(parent) else ():  # noqa: PTH112
            entries[plain(path.name)].append(path)
        return entries

    def on_disk(path: Path) -> Path:
        if os.path.exists(path) or path.parent == path:  # noqa: PTH110 (Path.exists raises on too long a name)
            return path
        alike = listing(on_disk(path.parent)).get(plain(path.name), [])
        if len(alike) > 1:
            raise ValueError(f"{path} could be {' or '.join(map(str, alike))}")
        return alike[0] if alike else path

    def find(text: str) -> Path:
        if "\0" in text or len(text) > MAX_PATH_LENGTH:
            raise ValueError(f"{text[:60]!r} is not a path")
        if os.name != "nt" and PureWindowsPath(text).drive[1:] == ":":
            raise ValueError(f"{text} is on a Windows drive; give paths relative to the table")
        return on_disk(folder / text.replace("\\", "/"))

    return find
