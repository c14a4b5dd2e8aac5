"""Diverse Dermatology Images as downloaded. Its task is malignant against benign: `--positive malignant`."""

from pathlib import Path

from ..public import read_public, table_named
from ..samples import Dataset, Sample
from ..tables import Row

TERMS = "Trained on DDI (Daneshjou et al. 2022): its research use agreement applies."
LABELS = {"true": "malignant", "1": "malignant", "false": "benign", "0": "benign"}


def read(folder: Path) -> Dataset | None:
    table = table_named(folder, "ddi_metadata.csv")
    return read_public(table, ["ddi_file", "malignant", "ddi_id"], TERMS, _sample) if table else None


def _sample(row: Row, photo: Path) -> Sample:
    if (label := LABELS.get(row["malignant"].casefold())) is None:
        raise ValueError(f"malignant is {row['malignant']!r}, not True or False")
    return Sample(photo, label, f"ddi_{row['ddi_id']}", "clinical", skin_tone=row["skin_tone"] or None)
