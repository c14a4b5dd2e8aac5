"""Diverse Dermatology Images as downloaded."""

from pathlib import Path

from ..diagnoses import BENIGN, MALIGNANT, diagnosis_of, is_malignant
from ..public import read_public, table_named
from ..samples import Dataset, Sample
from ..tables import Row

TONE_SCALE = "Pairs of Fitzpatrick skin types: 12 is the lightest, and 56 the darkest"
TERMS = "Trained on DDI (Daneshjou et al. 2022): its research use agreement applies."
FLAGS = {"true": True, "1": True, "false": False, "0": False}


def table_in(folder: Path) -> Path | None:
    return table_named(folder, "ddi_metadata.csv")


def read(table: Path) -> Dataset:
    return read_public(table, ["ddi_file", "malignant", "ddi_id"], TERMS, _sample, tone_scale=TONE_SCALE)


def _sample(row: Row, photo: Path) -> Sample:
    if (malignant := FLAGS.get(row["malignant"].casefold())) is None:
        raise ValueError(f"malignant is {row['malignant']!r}, not True or False")
    unlisted = MALIGNANT if malignant else "other_benign" if row["disease"] else BENIGN
    label = diagnosis_of(row["disease"]) or unlisted
    if malignant and not is_malignant(label):
        label = MALIGNANT
    return Sample(photo, label, f"ddi_{row['ddi_id']}", "clinical", skin_tone=row["skin_tone"] or None)
