"""An export of the ISIC Archive, or the download of an ISIC challenge. Their tables are joined by the image's id."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from . import plain_table
from .finding import PhotoFinder
from .samples import Dataset
from .tables import NoHeaderError, Row, Table, read_table

TERMS = "Trained on images from the ISIC Archive ({}): their licences and attributions apply."
CHALLENGE_LICENCE = "CC-BY-NC"  # of the 2018 to 2024 challenges, whose tables do not state it
IDS = ("isic_id", "image_name", "image")
DOMAINS = {"clinical: close-up": "clinical"}
# The names that the Archive, the challenges and Kaggle give. A submission or a list of duplicates holds no labels.
_TABLES = re.compile(
    r"(isic.*(groundtruth|metadata|supplement|lesiongroupings).*|.*metadata|train)\.csv", re.IGNORECASE
)
_GROUND_TRUTH = re.compile(r"(isic.*)groundtruth.*\.csv", re.IGNORECASE)


def read(path: Path, labelled: bool) -> Dataset | None:
    """`path` is the folder, or a challenge's ground truth in it. None for anything else."""
    if path.is_dir():
        folder, paths = path, [*path.glob("*.csv"), *path.glob("*/*.csv")]
    elif named := _GROUND_TRUTH.fullmatch(path.name):
        folder = path.resolve().parents[1] if path.resolve().parent.name == path.stem else path.parent
        beside = (*folder.glob(f"{named[1]}*.csv"), *folder.glob(f"{named[1]}Input/*.csv"))
        paths = [path, *(other for other in beside if not _GROUND_TRUTH.fullmatch(other.name))]
    else:
        return None
    tables = list(filter(None, (_table(table) for table in sorted(paths) if _TABLES.fullmatch(table.name))))
    if not tables:
        return None
    joined = _joined(path, tables)
    data = plain_table.from_table(joined, labelled, PhotoFinder(folder))
    licences = sorted({row["copyright_license"] or CHALLENGE_LICENCE for row in joined.rows})
    unread = sorted(str(other.relative_to(folder)) for other in set(paths) - {table.path for table in tables})
    remarks = [f"{folder}: did not read {', '.join(unread)}"] if unread else []
    return replace(data.remarking(*remarks), terms=(TERMS.format(", ".join(licences)),))


def _table(path: Path) -> Table | None:
    try:
        table = read_table(path, [IDS])
    except NoHeaderError:
        return None
    is_isic = "isic_id" in table.columns or any(row[name].startswith("ISIC_") for row in table.rows[:1] for name in IDS)
    # Kaggle's test-metadata.csv lists photos that are not in the download.
    return table if (is_isic or path.name.casefold().startswith("isic")) and not path.name.startswith("test") else None


def _joined(origin: Path, tables: list[Table]) -> Table:
    rows: dict[str, Row] = {}
    columns: dict[str, None] = {"isic_id": None}
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for table in tables:
        key = next(name for name in IDS if name in table.columns)
        names = [name for name in table.columns if name != key]
        columns |= dict.fromkeys(names)
        for row in table.rows:
            if row.surplus or row[key] not in rows:
                rows[row[key]] = row
            for name in filter(row.__getitem__, names):
                if cells[row[key]].setdefault(name, row[name]) != row[name] and name != "attribution":
                    raise InputError(f"{origin}: {row.where} gives {row[key]} another {name} than an earlier row")
    if "image_type" in columns:
        columns["domain"] = None
    for image, known in cells.items():
        kind = known.get("image_type", "unstated" if "image_type" in columns else "")
        known |= {"isic_id": image, "domain": DOMAINS.get(kind, kind)}
    return Table(
        origin, list(columns), [replace(row, cells=cells[image] or {"isic_id": image}) for image, row in rows.items()]
    )
