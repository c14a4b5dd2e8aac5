"""A user's own table: the photos, and optionally label, patient, domain, split, skin tone, box and concepts."""

import os
from collections.abc import Callable
from itertools import chain
from pathlib import Path

from ..errors import InputError
from ..imaging.photos import SUFFIXES, Box
from .columns import PHOTO, Columns
from .diagnoses import diagnosis_of
from .finding import MissingPhotoError, PhotoFinder, path_finder
from .samples import DEFAULT_DOMAIN, FITZPATRICK, Dataset, Sample
from .splits import SPLIT_NAMES
from .tables import Row, Table, parse_rows, read_table

BOX = ("box_left", "box_top", "box_right", "box_bottom")
CONCEPT = "concept_"
TERMS_SEPARATOR = " | "
PHOTO_COLUMNS = tuple(chain.from_iterable(PHOTO))
_NAMING = "Name the photos' column 'path', the diagnoses' 'label', and the patients' or lesions' 'group'"
_PROBED_ROWS = 50


def read(path: Path, labelled: bool) -> Dataset:
    if path.suffix.lower() in SUFFIXES:
        raise InputError(f"{path}: one photo is no data set; give a folder or a table")
    return from_table(read_table(path, [PHOTO_COLUMNS], _NAMING), labelled)


def from_table(table: Table, labelled: bool, find: Callable[[str], Path] | None = None) -> Dataset:
    columns = Columns.of(table, labelled)
    concepts = sorted(name for name in table.columns if name.startswith(CONCEPT))
    find = find or _finder(table.path, [row[columns.photo] for row in table.rows])
    has_domains = "domain" in table.columns
    parsed, problems = parse_rows(table.rows, lambda row: (row, _sample(row, columns, find, has_domains, concepts)))
    contradictions, remarks = _lesions_with_two_labels(table.path, parsed)

    used = {columns.photo, columns.skin_tone, *columns.labels, *columns.patients, *columns.lesions, *concepts, *BOX}
    if unused := [name for name in table.columns if name not in (*used, "domain", "split", "terms")]:
        advice = f". {_NAMING}" if labelled and not columns.labels else ""
        remarks.append(f"{table.path}: columns not used: {', '.join(unused)}{advice}")
    if columns.labels and (unlabelled := sum(not sample.label for _, sample in parsed)):
        remarks.append(f"{table.path}: {unlabelled} rows have no diagnosis")
    return Dataset(
        table.path,
        tuple(sample for _, sample in parsed),
        tone_scale=FITZPATRICK if columns.skin_tone.startswith("fitzpatrick") else "",
        concepts=tuple(name.removeprefix(CONCEPT) for name in concepts),
        terms=tuple(dict.fromkeys(term for row in table.rows for term in row["terms"].split(TERMS_SEPARATOR) if term)),
        remarks=(*table.remarks, *remarks, *(find.remarks() if isinstance(find, PhotoFinder) else ())),
        problems=(*problems, *contradictions),
    )


def _finder(table: Path, names: list[str]) -> Callable[[str], Path]:
    """Paths start at the table. Where none is there, they are sought below it, and then from the folders above."""

    def present(find: Callable[[str], Path], name: str) -> bool:
        try:
            return os.path.isfile(find(name))  # noqa: PTH113 (Path.is_file raises on too long a name)
        except MissingPhotoError:
            return False
        except ValueError:  # it is there twice, or is no path: its row will say so
            return True

    beside, names = path_finder(table.parent), list(filter(None, names))
    if not names or any(Path(name).anchor or present(beside, name) for name in names):
        return beside
    below = PhotoFinder(table.parent)
    if any(present(below, name) for name in names):
        return below
    # `predict` writes paths as it was given them, wherever its table goes.
    for find in map(path_finder, [Path(), *table.resolve().parents]):
        if any(present(find, name) for name in names[:_PROBED_ROWS]):
            return find
    raise InputError(
        f"{table}: none of its photos, such as {names[0][:100]}, is in or below {table.parent.resolve()}; "
        "give paths relative to the table"
    )


def _lesions_with_two_labels(table: Path, parsed: list[tuple[Row, Sample]]) -> tuple[list[str], list[str]]:
    """Problems and remarks. A group may be a patient with several lesions, so only a lesion with two is a mistake."""
    first: dict[tuple[str | None, str | None], str] = {}
    problems, groups = [], {}
    for row, sample in parsed:
        if sample.label and sample.group:
            earlier = first.setdefault((sample.group, sample.lesion), sample.label)
            if earlier != sample.label and (diagnosis_of(earlier) or earlier) != diagnosis_of(sample.label):
                if sample.lesion:
                    problems.append(f"{row.where}: {sample.label!r}, but {earlier!r} for that lesion before")
                else:
                    groups[sample.group] = f"{sample.group} ({earlier}, {sample.label})"
    remarks = [
        f"Warning: {table}: {len(groups)} groups have two labels, such as {example}. That is right for a patient, and "
        "a mistake for a lesion; with a `lesion` column, such mistakes are refused."
        for example in list(groups.values())[:1]
    ]
    return problems, remarks


def _sample(row: Row, columns: Columns, find: Callable[[str], Path], has_domains: bool, concepts: list[str]) -> Sample:
    for column in (columns.photo, "domain") if has_domains else (columns.photo,):
        if not row[column]:
            raise ValueError(f"{column} is empty")
    split, lesion = row["split"].casefold(), columns.lesion(row)
    if split and split not in SPLIT_NAMES:
        raise ValueError(f"split is {row['split']!r}, not train, val or test")
    return Sample(
        path=find(row[columns.photo]),
        label=columns.label(row),
        group=columns.patient(row) or lesion,
        domain=row["domain"].casefold() or DEFAULT_DOMAIN,
        split=SPLIT_NAMES.get(split),
        skin_tone=row[columns.skin_tone] or None,
        box=_box(row),
        concepts=tuple(row.number(name, 0, 1) for name in concepts),
        lesion=lesion,
    )


def _box(row: Row) -> Box | None:
    if not any(row[name] for name in BOX):
        return None
    left, top, right, bottom = (row.number(name, 0, 100_000) for name in BOX)
    if min(right - left, bottom - top) < 8:
        raise ValueError("the lesion box is under 8 pixels across; give it in pixels, not as fractions")
    return left, top, right, bottom
