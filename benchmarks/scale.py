"""Time and memory on many distinct photos, and on a tenth as many.

python benchmarks/scale.py [PHOTOS]   # 100,000 by default

The photos and the network are tiny, so that what grows with their number stands out.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import data_folder, print_table, timed
from PIL import Image

from cofida_mobile.data import read_data
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.reporting.spreadsheets import to_csv

TINY = """
image_size = 32
batch_size = 128
pretrained = false
teacher = { backbone = "test_resnet", epochs = 1 }
student = { backbone = "test_resnet", epochs = 1, teacher_turns = 1 }
int8 = { epochs = 0 }
"""


def write_photos(folder: Path, count: int) -> Path:
    data, columns = read_data(data_folder("milk10k")), {"path": [], "label": [], "group": [], "concept_dark": []}
    originals = data.samples[:500]
    (photos := folder / "photos").mkdir()
    pictures, random = [read_photo(sample.path, 48) for sample in originals], np.random.default_rng(0)
    for number, which in enumerate(np.arange(count) % len(originals)):
        grain = random.integers(-40, 41, (16, 16, 1)).repeat(3, axis=0).repeat(3, axis=1)  # so that none is a copy
        Image.fromarray((pictures[which] + grain).clip(0, 255).astype(np.uint8)).save(photos / f"{number}.jpg")
        sample = originals[which]
        row = (f"photos/{number}.jpg", sample.label, number // 2, sample.concepts[data.concepts.index("pigmented")])
        for cells, cell in zip(columns.values(), row, strict=True):
            cells.append(cell)
    (table := folder / "photos.csv").write_text(to_csv(columns))
    return table


def evict(folder: Path) -> None:
    """Drop the files from the system's cache, so that they come from the disk."""
    os.sync()
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def figures(count: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        table, photos, run = write_photos(work, count), work / "photos", work / "run"
        (recipe := work / "tiny.toml").write_text(TINY)
        lines = {
            "train --check": [table, "--recipe", recipe],
            "train": [table, "--recipe", recipe, "--out", run],
            "evaluate": [table, "--model", run, "--split", "train"],
            "predict": [photos, "--model", run, "--csv", work / "answers.csv"],
            "calibrate": [photos, "--model", run, "--out", work / "camera.json"],
        }
        found = {}
        for command, line in lines.items():
            evict(photos)
            found[f"{command}, cold"] = timed("-m", "cofida_mobile", *command.split(), *line)
            if command in ("evaluate", "predict"):
                found[f"{command}, warm"] = timed("-m", "cofida_mobile", command, *line)
        return found


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    tenth, whole = figures(count // 10), figures(count)
    print_table(
        ["command", f"{count // 10:,} photos", f"{count:,} photos"],
        ([name, *("{:.0f} s, {:.2f} GB".format(*each[name]) for each in (tenth, whole))] for name in whole),
    )
