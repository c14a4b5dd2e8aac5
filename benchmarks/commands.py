"""`predict`, `evaluate` and start-up, through the command line and the API, against plain loops.

python benchmarks/commands.py [SMALL LARGE]   # how many photos of each kind; on a quiet machine
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import data_folder, print_table, timed

from cofida_mobile import api

# Each of the two prints its time after imports and loading, which is the figure for the API.
PLAIN_LOOP = """
import itertools, pathlib, sys, time
import numpy as np, torch
from PIL import Image, ImageOps
from cofida_mobile import api
student = api.load_model().student.to(memory_format=torch.contiguous_format)
student.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
start, paths, scores = time.perf_counter(), sorted(pathlib.Path(sys.argv[1]).glob("*/*")), []
def read(path):
    return np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB").resize((192, 192), Image.BILINEAR))
with torch.inference_mode():
    for first in range(0, len(paths), 32):
        batch = torch.from_numpy(np.stack([read(path) for path in paths[first : first + 32]]))
        scores += student.outputs(batch).probabilities.tolist()
pathlib.Path(sys.argv[2]).write_text(str(time.perf_counter() - start))
"""
THROUGH_THE_API = """
import json, pathlib, sys, time
from cofida_mobile import api
api.load_model()
start = time.perf_counter()
getattr(api, sys.argv[3])(sys.argv[1], **json.loads(sys.argv[4]))
pathlib.Path(sys.argv[2]).write_text(str(time.perf_counter() - start))
"""


def distinct_copies(originals: list[Path], count: int, folder: Path) -> Path:
    """In two class folders. Bytes after a JPEG's end change its hash, and not its pixels."""
    for number in range(count):
        # Neighbours may be copies of one photo, which `evaluate` refuses under two labels.
        label = "melanoma" if number % len(originals) <= len(originals) // 5 else "nevus"
        (path := folder / label / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(originals[number % len(originals)].read_bytes() + str(number).encode())
    return folder


def main(work: Path, small: int, large: int) -> None:
    api.export("tflite", out=work / "exported")
    tflite, note = work / "exported/model.tflite", work / "seconds"
    sets = {
        f"{small} small": (sorted(data_folder("pad_ufes_20").rglob("*.jpg"))[:small], small),
        f"{large} of 12 MP": (sorted(data_folder("phone_files").glob("Ultra_HDR*.jpg")), large),
    }
    rows = []
    for title, (originals, count) in sets.items():
        if not count:
            continue
        photos = distinct_copies(originals, count, work / "photos")
        plain, plain_memory = timed("-c", PLAIN_LOOP, photos, note)
        plain_loop = float(note.read_text())
        for command in ("predict", "evaluate"):
            seconds, memory = timed("-m", "cofida_mobile", command, photos)
            timed("-c", THROUGH_THE_API, photos, note, command, "{}")
            exported, _ = timed("-m", "cofida_mobile", command, photos, "--model", tflite)
            ratios = (plain / seconds, plain_loop / float(note.read_text()), plain / exported)
            baseline = f"{plain:.1f} s, {plain_memory:.2f} GB"
            rows.append([f"{command}, {title}", baseline, *(f"{r:.1f}×" for r in ratios), f"{memory:.2f}"])
        shutil.rmtree(photos)
    print_table(["work", "plain loop", "command", "API", "command with the .tflite", "command's GB"], rows)

    def best(*arguments: object) -> float:
        return min(timed(*arguments)[0] for _ in range(3))

    torch = best("-c", "import torch")
    for name, line in (("--help", ["--help"]), ("one photo", ["predict", originals[0], "--model", tflite])):
        seconds = best("-m", "cofida_mobile", *line)
        print(f"{name}: {seconds:.2f} s, {torch / seconds:.1f}× as fast as importing PyTorch ({torch:.2f} s)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *([int(count) for count in sys.argv[1:]] or [1000, 200]))
