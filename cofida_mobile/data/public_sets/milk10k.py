"""MILK10k as downloaded: one dermoscopic and one clinical photo a lesion, with MONET concept scores."""

from pathlib import Path

from ...errors import InputError
from ..diagnoses import DIAGNOSES, canonical
from ..public import photo_finder, table_named
from ..samples import Dataset, Sample
from ..splits import SPLIT_NAMES
from ..tables import Row, parse_rows, read_table

TERMS = "Trained on MILK10k (MILK study team, ISIC Archive, CC BY-NC 4.0): non-commercial use only."
DOMAINS = {"dermoscopic": "dermoscopic", "clinical: close-up": "clinical"}
# Drawn once and never again, so that no model's test lesions are another's training lesions.
FIXED_SPLIT = Path(__file__).with_name("milk10k_split.csv")


def read(folder: Path) -> Dataset | None:
    if (metadata := table_named(folder, "milk10k_training_metadata.csv")) is None:
        return None
    if (truth := table_named(folder, "milk10k_training_groundtruth.csv")) is None:
        raise InputError(f"{folder}: MILK10k_Training_GroundTruth.csv is missing")
    diagnoses, problems = _diagnoses(truth)
    splits = {row["lesion_id"]: SPLIT_NAMES[row["split"]] for row in read_table(FIXED_SPLIT, ["split"])[1]}
    find = photo_finder(folder)
    columns, rows = read_table(metadata, ["lesion_id", "image_type", "isic_id"])
    concepts = sorted(name for name in columns if name.startswith("monet_"))

    def sample(row: Row) -> Sample:
        lesion = row["lesion_id"].casefold()
        path = find(row["isic_id"])
        if (domain := DOMAINS.get(row["image_type"].casefold())) is None:
            raise ValueError(f"unknown image_type {row['image_type']!r}")
        if lesion not in diagnoses:
            raise ValueError(f"{truth.name} has no diagnosis for {row['lesion_id']}")
        scores = tuple(row.number(name, 0, 1) for name in concepts)
        tone = row["skin_tone_class"] or None
        return Sample(path, diagnoses[lesion], lesion, domain, splits.get(lesion), tone, concepts=scores)

    samples, unread = parse_rows(rows, sample)
    names = tuple(name.removeprefix("monet_") for name in concepts)
    return Dataset.of(folder, samples, problems + unread, names, (TERMS,), public=True)


def _diagnoses(truth: Path) -> tuple[dict[str, str], list[str]]:
    columns, rows = read_table(truth, ["lesion_id", "mel"])

    def diagnosis(row: Row) -> tuple[str, str]:
        marked = [canonical(name) for name in columns if name != "lesion_id" and row.number(name, 0, 1)]
        if len(marked) != 1 or marked[0] not in DIAGNOSES:
            raise ValueError(f"needs exactly one known diagnosis, but has {', '.join(marked) or 'none'}")
        return row["lesion_id"].casefold(), marked[0]

    pairs, problems = parse_rows(rows, diagnosis)
    return dict(pairs), problems
