"""The release gate, camera tuning and parity, through the command line and the API, at two sizes.

python benchmarks/features.py [JOB...]   # on a quiet machine

The photos are crops of PAD-UFES-20's, so that there are enough which the starter has not seen.
"""

import json
import sys
import tempfile
from pathlib import Path

from cameras import CAMERAS
from commands import PLAIN_LOOP, THROUGH_THE_API
from common import data_folder, listed, print_table, timed
from new_camera import copied, shot
from PIL import Image

from cofida_mobile import api
from cofida_mobile.data import Sample, read_data

JUDGED, LABELLED, SHOTS = 300, 100, 50  # the usual numbers of photos


def crops(count: int, folder: Path) -> list[Sample]:
    originals, samples = read_data(data_folder("pad_ufes_20")).samples, []
    for number in range(count):
        turn, original = number // len(originals), originals[number * 7 % len(originals)]
        photo, margin = Image.open(original.path), 0.04 * turn
        box = (margin * photo.width, margin * photo.height / 2, photo.width, (1 - margin) * photo.height)
        (path := folder / original.label / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        photo.crop(box).save(path, quality=92)
        samples.append(Sample(path, label=original.label, group=f"{original.group} {turn}"))
    return samples


def jobs(work: Path, scale: int, exported: Path) -> dict[str, tuple[str, Path, dict[str, object]]]:
    """By title: the function, its first argument and its options."""
    samples = crops(JUDGED * scale, work / "photos")

    def table(count: int) -> Path:
        return listed(samples[: count * scale], work / f"{count}.csv", "label", "group")

    old, new, judged = copied(samples[: SHOTS * scale], work / "old"), work / "new", table(JUDGED)
    shot(samples[: SHOTS * scale], CAMERAS["warm, soft"], new, again=True)
    run, page = {"out": work / "run", "overwrite": True}, {"report": work / "page.html", "overwrite": True}
    return {
        "evaluate, with a report": ("evaluate", judged, page),
        "release gate, a .tflite against its checkpoint": (
            "check_release",
            judged,
            page
            | {"model": exported / "model.tflite", "baseline": "starter", "margin": 0.5},  # or few photos are undecided
        ),
        "parity": ("parity", exported, {"data": judged}),
        "calibrate, pairs": ("calibrate", new, {"pairs": old, "out": work / "camera.json", "overwrite": True}),
        "tune, pairs": ("tune", new, run | {"pairs": old}),
        "tune, unlabelled": ("tune", new, run),
        "tune, labels": ("tune", table(LABELLED), run),
    }


def timings(work: Path, scale: int, exported: Path, wanted: list[str]) -> dict[str, str]:
    found, note, all_jobs = {}, work / "seconds", jobs(work, scale, exported)

    def keep(title: str, seconds: float, memory: float) -> None:
        found[title] = f"{seconds:.0f} s, {float(note.read_text()):.0f} s, {memory:.1f} GB"
        print(title, found[title], file=sys.stderr)

    keep("a plain loop", *timed("-c", PLAIN_LOOP, work / "photos", note))
    for title, (function, first, options) in all_jobs.items():
        if title.startswith(tuple(wanted or [""])):
            flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
            timed("-c", THROUGH_THE_API, first, note, function, json.dumps(options, default=str))
            keep(title, *timed("-m", "cofida_mobile", function.replace("check_release", "evaluate"), first, *flags))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        api.export("tflite", out=(exported := Path(temporary, "exported")))
        usual, tenfold = (timings(Path(temporary, str(scale)), scale, exported, sys.argv[1:]) for scale in (1, 10))
    header = ["job", "usual size: command, API, memory", "ten times as many photos"]
    print_table(header, ([title, usual[title], tenfold[title]] for title in usual))
