"""HAM10000 as downloaded: dermoscopic images of seven diagnoses."""

from pathlib import Path

from ..public import known_diagnosis, read_public, table_named
from ..samples import Dataset, Sample
from ..tables import Row

TERMS = "Trained on HAM10000 (Tschandl, Rosendahl and Kittler 2018, CC BY-NC 4.0): non-commercial use only."


def read(folder: Path) -> Dataset | None:
    table = table_named(folder, "ham10000_metadata.csv", "ham10000_metadata", "ham10000_metadata.tab")
    return read_public(table, ["image_id", "dx", "lesion_id"], TERMS, _sample) if table else None


def _sample(row: Row, photo: Path) -> Sample:
    return Sample(photo, known_diagnosis(row["dx"]), row["lesion_id"].casefold(), "dermoscopic")
