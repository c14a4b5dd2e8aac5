"""Derm7pt as downloaded: a clinical and a dermoscopic photo of each case."""

from pathlib import Path

from ..finding import PhotoFinder
from ..public import known_diagnosis, table_named
from ..samples import Dataset, Sample, Split
from ..splits import SPLIT_NAMES
from ..tables import Row, parse_rows, read_table

TERMS = "Trained on Derm7pt (Kawahara et al. 2019): the terms of its download apply."


def table_in(folder: Path) -> Path | None:
    places = (folder, folder / "meta", folder / "release_v0/meta")
    return next(filter(None, (table_named(place, "meta.csv", holding="case_num") for place in places)), None)


def read(table: Path) -> Dataset:
    folder = table.resolve().parents[1] if table.resolve().parent.name == "meta" else table.parent
    find, rows = PhotoFinder(folder), read_table(table, ["case_num", "diagnosis", "clinic", "derm"]).rows
    stated = _splits(table.parent)
    splits = {row.where: stated.get(str(position)) for position, row in enumerate(rows)}

    def case(row: Row) -> list[Sample]:
        # A case with no clinical photo names its dermoscopic one twice.
        domains = {find(row["clinic"]): "clinical", find(row["derm"]): "dermoscopic"}
        label = "other_benign" if row["diagnosis"] == "miscellaneous" else known_diagnosis(row["diagnosis"])
        name = f"derm7pt_{row['case_num']}"
        return [Sample(photo, label, name, domain, splits[row.where], lesion=name) for photo, domain in domains.items()]

    cases, problems = parse_rows(rows, case)
    samples = tuple(sample for both in cases for sample in both)
    return Dataset(folder, samples, terms=(TERMS,), remarks=find.remarks(), problems=tuple(problems))


def _splits(folder: Path) -> dict[str, Split]:
    """By a row's position in meta.csv, from 0."""
    tables = {SPLIT_NAMES[name]: table_named(folder, f"{name}_indexes.csv") for name in ("train", "valid", "test")}
    return {
        row["indexes"]: split for split, path in tables.items() if path for row in read_table(path, ["indexes"]).rows
    }
