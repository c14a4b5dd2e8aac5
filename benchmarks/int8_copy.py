"""What `distill`'s copy for int8 gains over `export`'s own fitting.

python benchmarks/int8_copy.py FOLDER FAMILY...   # families of backbones.py

The copy learns from 600 of MILK10k's clinical training photos. Both files are judged on its validation photos.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from backbones import FAMILIES, TRAIN, VALIDATION, classifier
from common import listed, print_table

from cofida_mobile import api


def rows(family: str, folder: Path) -> Iterator[list[object]]:
    folder.mkdir(parents=True, exist_ok=True)
    model, judged = (
        classifier(FAMILIES[family], folder / "model.safetensors"),
        listed(VALIDATION[:300], folder / "judged.csv"),
    )
    if not (folder / "copy/student.safetensors").exists():
        api.distill(model, listed(TRAIN[-600:], folder / "photos.csv"), folder / "copy")
    for name, source in (("the copy", folder / "copy"), ("the model itself", model)):
        (entry,) = api.export("tflite", model=source, data=judged, out=folder / name, overwrite=True).entries
        all_int8 = entry.raised.mean_error_without if entry.raised else entry.agreement.mean_error
        yield [family, name, f"{all_int8:.4f}", f"{entry.audit.int8_share:.0%}", f"{entry.agreement.mean_error:.4f}"]


if __name__ == "__main__":
    found = (row for family in sys.argv[2:] for row in rows(family, Path(sys.argv[1], family)))
    print_table(["family", "exported from", "mean error, all in int8", "int8 share that passed", "its error"], found)
