"""Whether `distill`'s copy for int8 gets inside the gate where `export`'s own fitting does not.

python benchmarks/int8_copy.py FOLDER EPOCHS FAMILY...   # families of backbones.py

The copy learns from 600 of MILK10k's clinical training photos, and the files are judged on its validation photos. Where
the copy misses, `export` prints its error, and the row is of the model itself.
"""

import sys
from pathlib import Path

from backbones import EXPORT_PHOTOS, FAMILIES, TRAIN, VALIDATION, classifier
from common import listed, print_table

from cofida_mobile import api


def row(family: str, epochs: int, folder: Path) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "copy/student.safetensors").exists():
        model = classifier(FAMILIES[family], folder / "model.safetensors")
        (recipe := folder / "recipe.toml").write_text(f"[int8_copy]\nepochs = {epochs}\npatience = {epochs}\n")
        api.distill(model, listed(TRAIN[-600:], folder / "photos.csv"), folder / "copy", recipe=recipe)
    judged = listed(VALIDATION[:EXPORT_PHOTOS], folder / "judged.csv")
    (entry,) = api.export("tflite", model=folder / "copy", data=judged, out=folder / "out", overwrite=True).entries
    all_int8 = entry.raised.mean_error_without if entry.raised else entry.agreement.mean_error
    return [family, f"{all_int8:.4f}", f"{entry.audit.int8_share:.0%}", f"{entry.agreement.mean_error:.4f}"]


if __name__ == "__main__":
    root, epochs, *families = sys.argv[1:]
    found = (row(family, int(epochs), Path(root, f"{family}, {epochs}")) for family in families)
    print_table(["family", "mean error, all in int8", "int8 share that passed", "its error"], found)
