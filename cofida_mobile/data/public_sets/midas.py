"""MIDAS as downloaded: dermoscopic photos, and phone photos from six inches and one foot."""

from pathlib import Path

from ...errors import InputError
from ..public import diagnosis_table, read_public
from ..samples import Dataset, Sample
from ..tables import Row, read_table

TERMS = "Trained on MRA-MIDAS (Stanford AIMI): its research use agreement applies."
DOMAINS = {"dscope": "dermoscopic", "6in": "clinical", "1ft": "clinical", "n/a - virtual": "clinical", "": "unstated"}
# The pathology, and not the `midas_melanoma` column.
_diagnosis = diagnosis_table(
    melanoma="malignant- melanoma",
    bcc="malignant- bcc",
    scc="malignant- scc; malignant- sccis",
    actinic_keratosis="malignant- ak",
    other_malignant="malignant- other",
    nevus="benign-melanocytic nevus; melanocytic tumor, possible re-excision (severe, spitz, aimp);"
    "other- melanocytic lesion, possible re-excision (severe, spitz, aimp)",
    benign_keratosis="benign-seborrheic keratosis",
    dermatofibroma="benign-dermatofibroma",
    vascular="benign-hemangioma",
    inflammatory="other- non-neoplastic, inflammatory, infectious",
    other_benign="benign-other; benign-fibrous papule",
)
COLUMNS = ("midas_file_name", "midas_distance", "midas_path", "midas_record_id")


def read(folder: Path) -> Dataset | None:
    table = next(filter(_is_its_table, sorted(folder.iterdir())), None)
    return read_public(table, COLUMNS, TERMS, _sample, may_lack_photos=True) if table else None


def _is_its_table(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".xlsx" and bool(read_table(path, COLUMNS[:1]))
    except InputError:
        return False


def _sample(row: Row, photo: Path) -> Sample:
    if (domain := DOMAINS.get(row["midas_distance"].casefold())) is None:
        raise ValueError(f"unknown midas_distance {row['midas_distance']!r}")
    if not row["midas_record_id"]:
        raise ValueError("midas_record_id is empty")
    label = None if row["midas_path"] in ("", "0") else _diagnosis(row["midas_path"])  # controls had no biopsy
    tone = row["midas_fitzpatrick"].partition(" ")[0].casefold() or None
    return Sample(photo, label, f"midas_{row['midas_record_id']}", domain, skin_tone=tone)
