"""PAD-UFES-20 as downloaded: smartphone photos of six diagnoses."""

from pathlib import Path

from ..public import known_diagnosis, read_public, table_named
from ..samples import FITZPATRICK, Dataset, Sample
from ..tables import Row

TERMS = "Trained on PAD-UFES-20 (Pacheco et al. 2020, CC BY 4.0)."


def table_in(folder: Path) -> Path | None:
    return table_named(folder, "metadata.csv", holding="img_id")


def read(table: Path) -> Dataset:
    return read_public(table, ["img_id", "diagnostic", "patient_id"], TERMS, _sample, tone_scale=FITZPATRICK)


def _sample(row: Row, photo: Path) -> Sample:
    tone = f"{row.number('fitspatrick', 1, 6):g}" if row["fitspatrick"] else None
    label, patient = known_diagnosis(row["diagnostic"]), row["patient_id"].casefold()
    return Sample(photo, label, patient, "clinical", skin_tone=tone, lesion=row["lesion_id"] or None)
