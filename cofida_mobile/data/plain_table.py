"""A user's own table: `path`, and optionally label, group, domain, split, skin tone, box and concepts."""

import os
from collections.abc import Callable
from pathlib import Path

from ..errors import InputError
from ..imaging.photos import SUFFIXES, Box
from ..utils.progress import note
from .diagnoses import canonical
from .folders import path_finder
from .samples import DEFAULT_DOMAIN, Dataset, Sample
from .splits import SPLIT_NAMES
from .tables import Row, parse_rows, read_table

BOX = ("box_left", "box_top", "box_right", "box_bottom")
COLUMNS = ("path", "label", "group", "domain", "split", "skin_tone", "lesion", "lesion_id", "terms", *BOX)
CONCEPT = "concept_"
TERMS_SEPARATOR = " | "
_NAMING = "Name the photos' column 'path', the diagnoses' 'label', and the patients' or lesions' 'group'"
_GROUP_LOOKALIKES = ("patient", "patient_id")


def read(table: Path) -> Dataset:
    if table.suffix.lower() in SUFFIXES:
        raise InputError(f"{table}: one photo is no data set; give a folder or a table")
    columns, rows = read_table(table, ["path"], _NAMING)
    concepts = sorted(name for name in columns if name.startswith(CONCEPT))
    unused = [name for name in columns if name not in COLUMNS and name not in concepts]
    if "group" not in columns and (lookalikes := [name for name in unused if name in _GROUP_LOOKALIKES]):
        raise InputError(
            f"{table}: has {lookalikes[0]!r} but no 'group' column; rename it, or one patient's photos "
            "could land on both sides of the split"
        )
    if unused:
        note(f"{table}: columns not used: {', '.join(unused)}" + ("" if "label" in columns else f". {_NAMING}"))
    find = _finder(table, [row["path"] for row in rows])
    samples, problems = parse_rows(rows, lambda row: _sample(row, find, "domain" in columns, concepts))
    terms = dict.fromkeys(term for row in rows for term in row["terms"].split(TERMS_SEPARATOR) if term)
    names = tuple(name.removeprefix(CONCEPT) for name in concepts)
    return Dataset.of(table, samples, problems + _lesions_with_two_labels(table, rows), names, tuple(terms))


def _finder(table: Path, paths: list[str]) -> Callable[[str], Path]:
    """Paths start at the table; or, where none is there, in the one folder beside it that holds them all."""

    def present(find: Callable[[str], Path], path: str) -> bool:
        try:
            return find(path).is_file()
        except (ValueError, OSError):
            return False

    beside, paths = path_finder(table.parent), list(filter(None, paths))
    if len(paths) < 2 or any(present(beside, path) or Path(path).anchor or ":" in path for path in paths):
        return beside
    finders = {folder: path_finder(folder) for folder in table.parent.iterdir() if os.path.isdir(folder)}  # noqa: PTH112
    match [folder for folder, find in finders.items() if all(present(find, path) for path in paths)]:
        case [folder]:
            note(f"{table}: its photos are those in {folder}")
            return finders[folder]
    raise InputError(
        f"{table}: none of its photos, such as {paths[0][:100]}, is in {table.parent.resolve()}, and no single folder "
        "there has them all; give paths relative to the table"
    )


def _lesion(row: Row) -> str:
    return (row["lesion"] or row["lesion_id"]).casefold()


def _lesions_with_two_labels(table: Path, rows: list[Row]) -> list[str]:
    """A group may be a patient with several lesions, so only a stated lesion with two labels is surely a mistake."""
    first: dict[tuple[str, str], Row] = {}
    problems, groups = [], {}
    for row in rows:
        if row["label"] and any(key := (row["group"].casefold(), _lesion(row))):
            earlier = first.setdefault(key, row)
            if canonical(earlier["label"]) != canonical(row["label"]):
                if _lesion(row):
                    problems.append(f"{row.where}: {row['label']!r}, but {earlier['label']!r} for that lesion before")
                else:
                    groups[row["group"]] = f"{row['group']} ({earlier['label']}, {row['label']})"
    if groups:
        note(
            f"Warning: {table}: {len(groups)} groups have two labels, such as {next(iter(groups.values()))}. That is "
            "right for a patient, and a mistake for a lesion; with a `lesion` column, such mistakes are refused."
        )
    return problems


def _sample(row: Row, find: Callable[[str], Path], has_domains: bool, concepts: list[str]) -> Sample:
    for column in ("path", "domain") if has_domains else ("path",):
        if not row[column]:
            raise ValueError(f"{column} is empty")
    split = row["split"].casefold()
    if split and split not in SPLIT_NAMES:
        raise ValueError(f"split is {row['split']!r}, not train, val or test")
    return Sample(
        path=find(row["path"]),
        label=canonical(row["label"]) or None,
        group=row["group"].casefold() or _lesion(row) or None,
        domain=row["domain"].casefold() or DEFAULT_DOMAIN,
        split=SPLIT_NAMES.get(split),
        skin_tone=row["skin_tone"] or None,
        box=_box(row),
        concepts=tuple(row.number(name, 0, 1) for name in concepts),
    )


def _box(row: Row) -> Box | None:
    if not any(row[name] for name in BOX):
        return None
    left, top, right, bottom = (row.number(name, 0, 100_000) for name in BOX)
    if min(right - left, bottom - top) < 8:
        raise ValueError("the lesion box is under 8 pixels across; give it in pixels, not as fractions")
    return left, top, right, bottom
