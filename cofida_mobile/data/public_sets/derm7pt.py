"""Derm7pt as downloaded: a clinical and a dermoscopic photo of each case."""

from pathlib import Path

from ..public import diagnosis_table, photo_finder, table_named
from ..samples import Dataset, Sample
from ..tables import Row, parse_rows, read_table

TERMS = "Trained on Derm7pt (Kawahara et al. 2019): the terms of its download apply."
_diagnosis = diagnosis_table(
    melanoma="melanoma; melanoma (in situ); melanoma (less than 0.76 mm); melanoma (0.76 to 1.5 mm);"
    "melanoma (more than 1.5 mm); melanoma metastasis",
    nevus="blue nevus; clark nevus; combined nevus; congenital nevus; dermal nevus; recurrent nevus;"
    "reed or spitz nevus",
    benign_keratosis="lentigo",
    other_benign="melanosis; miscellaneous",
)


def read(folder: Path) -> Dataset | None:
    places = [place for place in (folder, folder / "meta", folder / "release_v0/meta") if place.is_dir()]
    tables = (table_named(place, "meta.csv", holding="case_num") for place in places)
    if (table := next(filter(None, tables), None)) is None:
        return None
    find = photo_finder(folder)

    def case(row: Row) -> list[Sample]:
        # A case with no clinical photo names its dermoscopic one twice.
        domains = {find(row["clinic"]): "clinical", find(row["derm"]): "dermoscopic"}
        label, group = _diagnosis(row["diagnosis"]), f"derm7pt_{row['case_num']}"
        return [Sample(photo, label, group, domain) for photo, domain in domains.items()]

    cases, problems = parse_rows(read_table(table, ["case_num", "diagnosis", "clinic", "derm"])[1], case)
    return Dataset.of(folder, [sample for both in cases for sample in both], problems, terms=(TERMS,), public=True)
