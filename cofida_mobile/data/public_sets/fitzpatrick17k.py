"""Fitzpatrick17k: clinical photos of 114 conditions. Each user fetches the photos, and some links are dead."""

from pathlib import Path

from ..public import known_diagnosis, read_public, table_named
from ..samples import FITZPATRICK, Dataset, Sample
from ..tables import Row

TERMS = "Trained on Fitzpatrick17k (Groh et al. 2021, CC BY-NC-SA 3.0): non-commercial use only."


def table_in(folder: Path) -> Path | None:
    return table_named(folder, "fitzpatrick17k.csv")


def read(table: Path) -> Dataset:
    return read_public(table, ["md5hash", "label"], TERMS, _sample, may_lack_photos=True, tone_scale=FITZPATRICK)


def _sample(row: Row, photo: Path) -> Sample:
    tone = row.number("fitzpatrick_scale", -1, 6) if row["fitzpatrick_scale"] else -1  # -1: could not be told
    label = None if "wrongly labelled" in row["qc"].casefold() else known_diagnosis(row["label"])
    return Sample(photo, label, row["md5hash"].casefold(), "clinical", skin_tone=f"{tone:g}" if tone > 0 else None)
