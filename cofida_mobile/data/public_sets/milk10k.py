"""MILK10k as downloaded: one dermoscopic and one clinical photo a lesion, with MONET concept scores."""

from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..columns import marked_diagnosis
from ..diagnoses import diagnosis_of
from ..public import read_public, table_named
from ..samples import Dataset, Sample
from ..splits import SPLIT_NAMES
from ..tables import Row, parse_rows, read_table

TONE_SCALE = "MILK10k's skin tones: 0 is the darkest, and 5 the lightest"
TERMS = "Trained on MILK10k (MILK study team, ISIC Archive, CC BY-NC 4.0): non-commercial use only."
DOMAINS = {"dermoscopic": "dermoscopic", "clinical: close-up": "clinical"}
COLUMNS = ("isic_id", "lesion_id", "image_type")
# Drawn once and never again, so that no model's test lesions are another's training lesions.
FIXED_SPLIT = Path(__file__).with_name("milk10k_split.csv")


def table_in(folder: Path) -> Path | None:
    """The challenge's download, or the one from the data set's DOI."""
    challenge = table_named(folder, "milk10k_training_metadata.csv")
    return challenge or table_named(folder / "supplements", "training_input.csv", holding="lesion_id")


def read(table: Path) -> Dataset:
    if (truth := table_named(table.parent, "milk10k_training_groundtruth.csv", "training_gt.csv")) is None:
        raise InputError(f"{table.parent}: MILK10k's ground truth table is missing beside {table.name}")
    diagnoses, problems = _diagnoses(truth)
    splits = {row["lesion_id"]: SPLIT_NAMES[row["split"]] for row in read_table(FIXED_SPLIT, ["split"]).rows}
    concepts = sorted(name for name in read_table(table, COLUMNS).columns if name.startswith("monet_"))

    def sample(row: Row, photo: Path) -> Sample:
        lesion = row["lesion_id"].casefold()
        if (domain := DOMAINS.get(row["image_type"].casefold())) is None:
            raise ValueError(f"unknown image_type {row['image_type']!r}")
        if lesion not in diagnoses:
            raise ValueError(f"{truth.name} has no diagnosis for {row['lesion_id']}")
        scores, tone = tuple(row.number(name, 0, 1) for name in concepts), row["skin_tone_class"] or None
        return Sample(photo, diagnoses[lesion], lesion, domain, splits.get(lesion), tone, None, scores, lesion)

    folder = table.parents[1] if table.parent.name == "supplements" else table.parent
    data = read_public(table, COLUMNS, TERMS, sample, folder=folder, tone_scale=TONE_SCALE)
    names = tuple(name.removeprefix("monet_") for name in concepts)
    return replace(data, concepts=names, problems=(*problems, *data.problems))


def _diagnoses(truth: Path) -> tuple[dict[str, str | None], list[str]]:
    table = read_table(truth, ["lesion_id", "mel"])
    one_hot = list(filter(diagnosis_of, table.columns))
    pairs, problems = parse_rows(table.rows, lambda row: (row["lesion_id"].casefold(), marked_diagnosis(row, one_hot)))
    return dict(pairs), problems
