"""What the readers of public data sets share."""

from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath

from ..imaging.photos import SUFFIXES
from ..utils.progress import note
from .diagnoses import DIAGNOSES, canonical
from .folders import walk
from .samples import Dataset, Sample
from .tables import Row, parse_rows, read_table


class MissingPhotoError(ValueError):
    pass


def table_named(folder: Path, *names: str, holding: str = "") -> Path | None:
    """`holding` is a column, for names that many folders have."""
    found = (path for path in sorted(folder.iterdir()) if path.name.casefold() in names and path.is_file())
    for path in found:
        with path.open("rb") as file:
            if holding.encode() in file.read(10_000).lower():
                return path
    return None


def photo_finder(folder: Path) -> Callable[[str], Path]:
    """Finds a photo by name, in any subfolder, under any extension and in either letter case."""
    photos: dict[str, Path] = {}
    for path in walk(folder):
        if path.suffix.lower() in SUFFIXES:
            photos[path.stem.casefold()] = photos[f"{path.parent.name}/{path.stem}".casefold()] = path

    def find(name: str) -> Path:
        stated = PureWindowsPath(name.casefold())  # takes either kind of slash
        if (path := photos.get(f"{stated.parent.name}/{stated.stem}") or photos.get(stated.stem)) is None:
            raise MissingPhotoError(f"the photo {name} is missing")
        return path

    return find


def diagnosis_table(**spellings: str) -> Callable[[str], str]:
    """Reads a set's diagnoses: our own names, and for each of those the set's spellings, between semicolons."""
    names = {canonical(spelling): name for name, listed in spellings.items() for spelling in listed.split(";")}

    def diagnosis(text: str) -> str:
        if (name := names.get(canonical(text), canonical(text))) not in DIAGNOSES:
            raise ValueError(f"unknown diagnosis {text!r}")
        return name

    return diagnosis


known_diagnosis = diagnosis_table()


def read_public(
    table: Path,
    columns: Sequence[str],
    terms: str,
    sample: Callable[[Row, Path], Sample],
    may_lack_photos: bool = False,
) -> Dataset:
    """A set with one table and one photo a row, named in the first of `columns`."""
    find = photo_finder(table.parent)

    def parse(row: Row) -> Sample | None:
        try:
            return sample(row, find(row[columns[0]]))
        except MissingPhotoError:
            if may_lack_photos:
                return None
            raise

    samples, problems = parse_rows(read_table(table, columns)[1], parse)
    if missing := samples.count(None):
        note(f"{table}: passed over {missing} rows whose photo is missing")
    return Dataset.of(table.parent, list(filter(None, samples)), problems, terms=(terms,), public=True)
