"""From what a table says of a photo to its file: by its path, or by its name anywhere below a folder."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import combinations
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from ..imaging.fingerprints import SIDE, are_copies, fingerprint
from ..imaging.photos import SUFFIXES, read_photo
from .folders import contents_of

MAX_PATH_LENGTH = 1000


class MissingPhotoError(ValueError):
    pass


def _folded(name: str) -> str:
    """Windows and macOS ignore letter case, and an accent has two spellings in Unicode."""
    return unicodedata.normalize("NFC", name).casefold()


def path_finder(folder: Path) -> Callable[[str], Path]:
    """Follows paths from `folder`, as the system that they were typed on would."""

    @cache
    def listing(parent: Path) -> dict[str, list[Path]]:
        entries = defaultdict(list)
        for path in parent.iterdir() if os.path.isdir(parent) else ():  # noqa: PTH112
            entries[_folded(path.name)].append(path)
        return entries

    def on_disk(path: Path) -> Path:
        if os.path.exists(path) or path.parent == path:  # noqa: PTH110 (Path.exists raises on too long a name)
            return path
        alike = listing(on_disk(path.parent)).get(_folded(path.name), [])
        if len(alike) > 1:
            raise ValueError(f"{path} could be {' or '.join(map(str, alike))}")
        return alike[0] if alike else path

    def find(text: str) -> Path:
        if "\0" in text or len(text) > MAX_PATH_LENGTH:
            raise ValueError(f"{text[:60]!r} is not a path")
        if os.name != "nt" and text[1:2] == ":" and text[0].isalpha():
            raise ValueError(f"{text} is on a Windows drive; give paths relative to the table")
        return on_disk(folder / text.replace("\\", "/"))

    return find


class PhotoFinder:
    """Finds a photo by its name in any subfolder, with any extension or none, and counts those never asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._contents = folder, contents_of(folder)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._unasked = set(self._contents.photos)
        for path in self._contents.photos:
            self._by_name[_bare(path.name)].append(path)

    def __call__(self, name: str) -> Path:
        *folders, file = PureWindowsPath(name).parts or [""] if "/" in name or "\\" in name else [name]
        found = self._by_name.get(_bare(file), [])
        if folders:
            found = [
                path
                for path in found
                if list(map(_folded, path.parts[-len(folders) - 1 : -1])) == list(map(_folded, folders))
            ]
        if not found:
            raise MissingPhotoError(f"the photo {name} is missing")
        self._unasked.difference_update(found)
        if len(found) == 1:
            return found[0]
        exact = [path for path in found if _folded(path.name) == _folded(file)]
        if len(exact) == 1 and len({path.parent for path in found}) == 1:
            return exact[0]
        if not _all_copies(found):
            raise ValueError(f"{name} could be {' or '.join(map(str, found))}, which differ; move one away")
        return max(exact or found, key=lambda path: path.stat().st_size)  # and not its thumbnail

    def remarks(self) -> tuple[str, ...]:
        if not self._unasked:
            return self._contents.remarks
        unnamed = (
            f"{self._folder}: passed over {len(self._unasked)} photos that no row names, such as {min(self._unasked)}"
        )
        return *self._contents.remarks, unnamed


def _bare(name: str) -> str:
    stem, dot, suffix = (name := _folded(name)).rpartition(".")
    return stem if dot + suffix in SUFFIXES else name


def _all_copies(paths: list[Path]) -> bool:
    if len(paths) > 10:  # such as each patient's IMG_0001
        return False
    if len({path.read_bytes() for path in paths}) == 1:
        return True
    try:
        return all(are_copies(*pair) for pair in combinations([fingerprint(read_photo(p, 2 * SIDE)) for p in paths], 2))
    except InputError:
        return False
