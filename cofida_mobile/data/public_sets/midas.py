"""MIDAS as downloaded: dermoscopic photos, and phone photos from six inches and one foot."""

from pathlib import Path

from ...errors import InputError
from ..names import NOT_STATED, plain
from ..public import known_diagnosis, read_public, table_named
from ..samples import FITZPATRICK, Dataset, Sample
from ..tables import Row, is_table, read_table

TERMS = "Trained on MRA-MIDAS (Stanford AIMI): its research use agreement applies."
DOMAINS = {"dscope": "dermoscopic", "6in": "clinical", "1ft": "clinical", "n/a - virtual": "clinical", "": "unstated"}
# The label is the pathology, and not the `midas_melanoma` column. Controls had no biopsy, and get none.
PATHOLOGY = {
    "malignant- melanoma": "melanoma",
    "malignant- bcc": "bcc",
    "malignant- scc": "scc",
    "malignant- sccis": "scc",
    "malignant- ak": "actinic_keratosis",
    "malignant- other": "other_malignant",
    "benign-melanocytic nevus": "nevus",
    "melanocytic tumor, possible re-excision (severe, spitz, aimp)": "nevus",
    "other- melanocytic lesion, possible re-excision (severe, spitz, aimp)": "nevus",
    "benign-seborrheic keratosis": "benign_keratosis",
    "benign-dermatofibroma": "dermatofibroma",
    "benign-hemangioma": "vascular",
    "other- non-neoplastic, inflammatory, infectious": "inflammatory",
    "benign-other": "other_benign",
    "benign-fibrous papule": "other_benign",
}
_DIAGNOSES = {plain(text): diagnosis for text, diagnosis in PATHOLOGY.items()}
COLUMNS = ("midas_file_name", "midas_distance", "midas_path", "midas_record_id")


def table_in(folder: Path) -> Path | None:
    named = table_named(folder, "release_midas.csv", "release_midas.xlsx")
    return named or next(filter(_is_its_table, sorted(folder.glob("*[mM][iI][dD][aA][sS]*"))), None)


def read(table: Path) -> Dataset:
    return read_public(table, COLUMNS, TERMS, _sample, may_lack_photos=True, tone_scale=FITZPATRICK)


def _is_its_table(path: Path) -> bool:
    try:
        return is_table(path) and bool(read_table(path, COLUMNS[:1]))
    except InputError:
        return False


def _sample(row: Row, photo: Path) -> Sample:
    if (domain := DOMAINS.get(row["midas_distance"].casefold())) is None:
        raise ValueError(f"unknown midas_distance {row['midas_distance']!r}")
    if not row["midas_record_id"]:
        raise ValueError("midas_record_id is empty")
    pathology = plain(row["midas_path"])
    label = None if pathology in (*NOT_STATED, "0") else _DIAGNOSES.get(pathology) or known_diagnosis(pathology)
    tone = row["midas_fitzpatrick"].partition(" ")[0].casefold() or None
    return Sample(photo, label, f"midas_{row['midas_record_id']}", domain, skin_tone=tone)
