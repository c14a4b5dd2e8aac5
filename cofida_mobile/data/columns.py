"""Which of a table's columns hold the photo, its label and its patient, under the names that people give them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from ..errors import InputError
from .diagnoses import BENIGN, INDETERMINATE, MALIGNANT, canonical, diagnosis_of
from .names import NOT_STATED, group_name, plain
from .tables import Row, Table


def _named(*things: str, endings: Sequence[str]) -> tuple[str, ...]:
    return tuple(thing + joint + ending for thing in things for ending in endings for joint in ("_", "")[not ending :])


_PICTURES = ("image", "img", "photo", "picture")
_FILE_NAME = ("filename", "file_name")
# In order of preference. Two columns of one rank are two possible readings, and so an error.
PHOTO = (
    ("path",),
    (*_named("file", endings=("", "name", "path")), *_named(*_PICTURES, endings=("path", "file", *_FILE_NAME))),
    _named(*_PICTURES, endings=("", "name")),
    ("isic_id", *_named(*_PICTURES, endings=("id",))),
)  # fmt: skip
LABEL = (("label",), ("diagnosis", "dx", "diagnostic", "disease", "class", "histology", "histopathology", "pathology"))
_IDS = ("", "id", "no", "nr", "number", "code", "name")
PATIENT = (
    "group",
    "mrn",
    "pid",
    "nhs_number",
    "medical_record_number",
    *_named("patient", "pat", "subject", "participant", "case", endings=_IDS),
)
LESION = _named("lesion", endings=_IDS[:-1])
SKIN_TONE = ("skin_tone", "skin_type", "fitzpatrick", "fitzpatrick_skin_type", "fitzpatrick_scale", "skin_tone_class")
_TAXONOMY = tuple(f"{name}_{level}" for level in range(5, 0, -1) for name in ("diagnosis", "iddx"))  # ISIC's
_YES_OR_NO = {"1": MALIGNANT, "true": MALIGNANT, "0": BENIGN, "false": BENIGN, MALIGNANT: MALIGNANT, BENIGN: BENIGN}


@dataclass(frozen=True)
class Columns:
    photo: str
    label: Callable[[Row], str | None]
    labels: tuple[str, ...]  # those that `label` reads
    patients: tuple[str, ...]  # the one that joins most photos first
    lesions: tuple[str, ...]
    skin_tone: str

    @classmethod
    def of(cls, table: Table, labelled: bool) -> Self:
        def present(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(name for name in names if name in table.columns)

        patients = sorted(present(PATIENT), key=lambda name: len({row[name] for row in table.rows}))
        photo = _one_of(table, PHOTO, "the photos", "path")
        label, labels = _label_reader(table, photo) if labelled else (lambda row: None, ())
        return cls(photo, label, labels, tuple(patients), present(LESION), next(iter(present(SKIN_TONE)), "skin_tone"))

    def lesion(self, row: Row) -> str | None:
        return next(filter(None, (group_name(row[name]) for name in self.lesions)), None)

    def patient(self, row: Row) -> str | None:
        return next(filter(None, (group_name(row[name]) for name in self.patients)), None)


def _one_of(table: Table, ranks: Sequence[Sequence[str]], what: str, own_name: str) -> str:
    for names in ranks:
        if len(found := [name for name in table.columns if name in names]) > 1:
            raise InputError(
                f"{table.path}: {what} could be in {' or in '.join(found)}; name the right one {own_name!r}"
            )
        if found:
            return found[0]
    return ""


def _label_reader(table: Table, photo: str) -> tuple[Callable[[Row], str | None], tuple[str, ...]]:
    columns, named = table.columns, _one_of(table, LABEL, "the labels", "label")
    if named == "label" and sum(name.startswith("p_") for name in columns) >= 2:
        raise InputError(
            f"{table.path}: its labels are a model's own predictions, and no diagnoses. If you have corrected them, "
            "delete the p_ columns"
        )
    taxonomy = [name for name in _TAXONOMY if name in columns]
    # ISIC's `target` means malignant. Anyone else's may mean anything.
    flags = [name for name in ("benign_malignant", "malignant", "target") if name in columns]
    flags = [name for name in flags if name != "target" or photo in ("isic_id", "image_name")]
    one_hot = [name for name in columns if diagnosis_of(name) or name == "unk"]
    if named == "label" or (named and not (taxonomy or flags)):
        return lambda row: canonical(row[named]) or None, (named,)
    if len(one_hot) >= 2 and not (named or taxonomy):
        return lambda row: marked_diagnosis(row, one_hot), tuple(one_hot)
    if taxonomy or flags:
        return lambda row: _most_specific(row, [*taxonomy, named], flags), (*taxonomy, named, *flags)
    return lambda row: canonical(row["target"]) or None, ("target",) if "target" in columns else ()


def marked_diagnosis(row: Row, one_hot: Sequence[str]) -> str | None:
    values = {name: row.number(name, 0, 1) for name in one_hot}
    marked = [name for name, value in values.items() if value]
    if len(marked) != 1 or values[marked[0]] != 1:
        raise ValueError(f"needs a 1 for exactly one diagnosis, but has {', '.join(marked) or 'none'}")
    return None if marked == ["unk"] else canonical(marked[0])


def _most_specific(row: Row, names: Sequence[str], flags: Sequence[str]) -> str | None:
    """ISIC leaves the finer columns empty where it knows only that a lesion is benign or malignant."""
    stated = [row[name] for name in names if plain(row[name]) not in NOT_STATED | {"other"}]
    if stated and (diagnosis := diagnosis_of(stated[0])) != INDETERMINATE:
        return diagnosis or canonical(stated[0])
    if stated and row["diagnosis_1"] + row["iddx_1"]:
        return None  # the pathologist could not tell, whatever a challenge counted it as
    for name in flags:
        if (flag := plain(row[name])) and not flag.startswith(INDETERMINATE):
            return _YES_OR_NO.get(flag, flag)
    return None
