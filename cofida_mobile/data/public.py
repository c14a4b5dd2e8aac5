"""What the readers of public data sets share."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .diagnoses import diagnosis_of
from .finding import MissingPhotoError, PhotoFinder
from .samples import Dataset, Sample
from .tables import Row, parse_rows, read_table


def table_named(folder: Path, *names: str, holding: str = "") -> Path | None:
    """`holding` is a column, for names that many folders have."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    for path in (path for path in entries if path.name.casefold() in names and path.is_file()):
        with path.open("rb") as file:
            if holding.encode() in file.read(10_000).lower():
                return path
    return None


def known_diagnosis(text: str) -> str:
    if (diagnosis := diagnosis_of(text)) is None:
        raise ValueError(f"unknown diagnosis {text!r}")
    return diagnosis


def read_public(
    table: Path,
    columns: Sequence[str],
    terms: str,
    sample: Callable[[Row, Path], Sample],
    may_lack_photos: bool = False,
    folder: Path | None = None,
    tone_scale: str = "",
) -> Dataset:
    """A set with one photo a row, named in the first of `columns`. The photos lie below `folder`, or the table."""
    find, parsed = PhotoFinder(folder := folder or table.parent), read_table(table, columns)

    def parse(row: Row) -> Sample | None:
        try:
            return sample(row, find(row[columns[0]]))
        except MissingPhotoError:
            if may_lack_photos:
                return None
            raise

    rows, problems = parse_rows(parsed.rows, parse)
    samples, remarks = tuple(filter(None, rows)), [*parsed.remarks, *find.remarks()]
    if missing := len(rows) - len(samples):
        remarks.append(f"{table}: passed over {missing} rows whose photo is missing")
    if unlabelled := sum(not sample.label for sample in samples):
        remarks.append(f"{table}: {unlabelled} rows have no diagnosis, or one that the table marks as wrong")
    return Dataset(
        folder, samples, terms=(terms,), remarks=tuple(remarks), problems=tuple(problems), tone_scale=tone_scale
    )
