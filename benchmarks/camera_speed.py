"""`calibrate` on 12 MP photos against plain decoding, and the time from 50 photos to a tuned model.

python benchmarks/camera_speed.py [JPEGS HEICS]   # on a quiet machine; 200 and 50 by default
python benchmarks/camera_speed.py tune
"""

import shutil
import sys
import tempfile
from pathlib import Path

from cameras import CAMERAS
from common import clinical, data_folder, print_table, timed

from cofida_mobile.data import read_data
from cofida_mobile.reporting.spreadsheets import to_csv

OPENCV_LOOP = """
import cv2, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    photo = cv2.imread(str(path))
    cv2.meanStdDev(cv2.cvtColor(photo, cv2.COLOR_BGR2Lab))
    cv2.meanStdDev(cv2.Laplacian(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY), cv2.CV_32F))
"""
BARE_DECODING = """
import concurrent.futures, os, pathlib, pillow_heif, sys
with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(lambda path: len(pillow_heif.open_heif(path).data), pathlib.Path(sys.argv[1]).iterdir()))
"""
CASES = (
    ("Ultra_HDR_Samples_Originals_05.jpg", "full decode and OpenCV statistics", OPENCV_LOOP),
    ("iphone_13_pro_max.HEIC", "bare decoding on all cores", BARE_DECODING),
)


def main(work: Path, counts: list[int]) -> None:
    rows = []
    for (name, title, baseline), count in zip(CASES, counts, strict=True):
        (folder := work / name).mkdir()
        for number in range(count):
            shutil.copy(data_folder("phone_files") / name, folder / f"{number}_{name}")
        ours, memory = timed("-m", "cofida_mobile", "calibrate", folder, "--out", work / f"{name}.json")
        theirs, _ = timed("-c", baseline, folder)
        rows.append(
            [
                f"{count} {Path(name).suffix[1:].upper()}",
                f"{ours:.1f}",
                title,
                f"{theirs:.1f}",
                f"{theirs / ours:.2f}×",
                f"{memory:.2f}",
            ]
        )
    print_table(["photos", "calibrate, s", "baseline", "its time, s", "speed", "peak GB"], rows)


def to_an_export(work: Path) -> None:
    """From a new camera's photos to a passing int8 TFLite file, through the command line."""
    from new_camera import copied, shot

    def seconds(*line: object) -> float:
        return timed("-m", "cofida_mobile", *line)[0]

    camera, spots = CAMERAS["warm, soft"], clinical("val")[0]
    for count in (50, 500):
        copied(spots[:count], work / f"old-{count}")
        shot(spots[:count], camera, work / f"new-{count}", again=True)
    labelled = read_data(data_folder("pad_ufes_20")).samples
    patients = set(sorted({sample.group for sample in labelled})[::4])
    rows = [sample for sample in labelled if sample.group in patients][:150]
    columns = {name: [str(getattr(sample, name)) for sample in rows] for name in ("path", "label", "group")}
    (work / "labels.csv").write_text(to_csv(columns))
    jobs = {
        "50 pairs": [work / "new-50", "--pairs", work / "old-50"],
        "50 unlabelled photos": [work / "new-50"],
        "150 labels": [work / "labels.csv"],
    }
    tuning = {name: seconds("tune", *line, "--out", work / name) for name, line in jobs.items()}
    exporting = seconds("export", "--target", "tflite", "--model", work / "50 pairs", "--out", work / "exported")
    print_table(["from", "tune, s"], ([name, f"{time:.0f}"] for name, time in tuning.items()))
    print(f"export of a model with a correction: {exporting:.0f} s")
    for count in (50, 500):
        line = [work / f"new-{count}", "--pairs", work / f"old-{count}", "--out", work / f"{count}.json"]
        print(f"calibrate, {count} pairs: {seconds('calibrate', *line):.0f} s")
    gate = ["evaluate", data_folder("pad_ufes_20"), "--model", work / "150 labels"]
    print(
        f"evaluate: {seconds(*gate):.0f} s",
        f"against a baseline: {seconds(*gate, '--baseline', work / '150 labels'):.0f} s",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if sys.argv[1:] == ["tune"]:
            to_an_export(Path(temporary))
        else:
            main(Path(temporary), [int(count) for count in sys.argv[1:]] or [200, 50])
