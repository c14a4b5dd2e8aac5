"""`calibrate` on 12 MP photos against plain decoding.

python benchmarks/camera_speed.py [JPEGS HEICS]   # on a quiet machine; 200 and 50 by default
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import data_folder, print_table, timed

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), [int(count) for count in sys.argv[1:]] or [200, 50])
