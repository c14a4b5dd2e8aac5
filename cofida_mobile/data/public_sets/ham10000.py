"""HAM10000 as downloaded: dermoscopic images of seven diagnoses."""

import hashlib
from pathlib import Path

from ..public import known_diagnosis, read_public, table_named
from ..samples import Dataset, Sample, Split
from ..splits import HELD_OUT
from ..tables import Row

TERMS = "Trained on HAM10000 (Tschandl, Rosendahl and Kittler 2018, CC BY-NC 4.0): non-commercial use only."


def table_in(folder: Path) -> Path | None:
    return table_named(folder, "ham10000_metadata.csv", "ham10000_metadata", "ham10000_metadata.tab")


def read(table: Path) -> Dataset:
    return read_public(table, ["image_id", "dx", "lesion_id"], TERMS, _sample)


def _sample(row: Row, photo: Path) -> Sample:
    lesion = row["lesion_id"].casefold()
    return Sample(photo, known_diagnosis(row["dx"]), lesion, "dermoscopic", _fixed_split(lesion), lesion=lesion)


def _fixed_split(lesion: str) -> Split:
    """By the lesion's name alone, so that it is the same in the whole set and in any part of it."""
    lot = int.from_bytes(hashlib.sha256(lesion.encode()).digest()[:4]) / 2**32
    return "val" if lot < HELD_OUT else "test" if lot < 2 * HELD_OUT else "train"
