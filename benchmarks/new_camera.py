"""How much of what a simulated camera costs the starter does `tune` win back from 50 unlabelled photos?

python benchmarks/new_camera.py without|with DRAWS   # the source
python benchmarks/new_camera.py harm

Strengths are set on the validation photos, tuning photos are drawn from them, and results are on the test photos.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from cameras import CAMERAS, first_costly, shoot
from common import clinical, data_folder, print_table, probabilities, with_interval
from PIL import Image

from cofida_mobile import api
from cofida_mobile.data import Sample
from cofida_mobile.evaluation.metrics import auroc
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.models import Student

PHOTOS = 50
STARTER = api.load_model().student
SIZE = STARTER.description.preprocessing.size
TRAIN, VALIDATION, TEST = clinical("train", "val", "test")
MELANOMA = np.array([sample.label == "melanoma" for sample in TEST])
LESIONS = [sample.group for sample in TEST]


def write_shots(samples: list[Sample], camera: str, strength: float, folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    for number, sample in enumerate(samples):
        shot = shoot(np.array(Image.open(sample.path)), camera, strength, number)
        Image.fromarray(shot).save(folder / f"{number:04}.jpg", quality=92)
    return sorted(folder.iterdir())


def pixels_of(paths: list[Path]) -> np.ndarray:
    return np.stack([read_photo(path, SIZE) for path in paths])


def answers(student: Student, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = probabilities(student, pixels)
    return found[:, student.description.task.classes.index("melanoma")], student.description.flags(found)


def figures(runs: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> np.ndarray:
    """Mean AUROC, recall and specificity."""
    sick, well = weights * MELANOMA, weights * ~MELANOMA
    each = [(auroc(MELANOMA, s, weights), sick @ flags / sick.sum(), well @ ~flags / well.sum()) for s, flags in runs]
    return np.mean(each, axis=0)


def strengths(work: Path) -> dict[str, float]:
    melanoma = np.array([sample.label == "melanoma" for sample in VALIDATION])
    clean = auroc(melanoma, answers(STARTER, pixels_of([sample.path for sample in VALIDATION]))[0])

    def cost(camera: str, strength: float) -> float:
        shots = pixels_of(write_shots(VALIDATION, camera, strength, work / "validation"))
        return clean - auroc(melanoma, answers(STARTER, shots)[0])

    found = {camera: first_costly(lambda strength, camera=camera: cost(camera, strength)) for camera in CAMERAS}
    print(found, file=sys.stderr)
    return found


def tuned_on(photos: Path, work: Path, source: Path | None) -> Student:
    profile = work / "profile.json"
    api.calibrate(photos, profile, overwrite=True)
    return api.load_model(
        api.tune(photos, work / "run", profiles=profile, source=source, overwrite=True).student
    ).student


def recovery(work: Path, source: Path | None, draws: int, chosen: dict[str, float]) -> None:
    clean = [answers(STARTER, pixels_of([sample.path for sample in TEST]))]
    before, after, refused = {}, {}, 0
    for camera, strength in chosen.items():
        test = pixels_of(write_shots(TEST, camera, strength, work / "test"))
        before[camera], after[camera] = [answers(STARTER, test)], []
        for draw in range(draws):
            order = np.random.default_rng([draw, len(before)]).permutation(len(VALIDATION))[:PHOTOS]
            write_shots([VALIDATION[index] for index in order], camera, strength, work / "photos")
            try:
                after[camera].append(answers(tuned_on(work / "photos", work, source), test))
            except api.CheckFailedError:  # the user is left with the starter
                after[camera].append(before[camera][0])
                refused += 1
            print(
                camera,
                *(figures(runs, np.ones(len(TEST))) for runs in (before[camera], after[camera][-1:])),
                file=sys.stderr,
            )

    def row(title: str, cameras: list[str]) -> list[str]:
        old, new = ([run for camera in cameras for run in runs[camera]] for runs in (before, after))
        pairs = zip(*(figures(runs, np.ones(len(TEST))) for runs in (old, new)), strict=True)
        gained = with_interval(lambda w: figures(new, w)[0] - figures(old, w)[0], LESIONS, "+.3f")
        return [title, *(f"{a:.3f} → {b:.3f}" for a, b in pairs), gained]

    rows = [row(f"{camera} at {strength}", [camera]) for camera, strength in chosen.items()]
    original = ["the original camera", *(f"{value:.3f}" for value in figures(clean, np.ones(len(TEST)))), ""]
    print_table(
        ["camera", "AUROC", "recall", "specificity", "AUROC gained"], [original, *rows, row("pooled", list(chosen))]
    )
    old, new = ([run for each in runs.values() for run in each] for runs in (before, after))
    share = with_interval(
        lambda w: ((figures(new, w) - figures(old, w)) / (figures(clean, w) - figures(old, w) + 1e-9))[0],
        LESIONS,
        ".0%",
    )
    print(f"\nRegained: {share}. Refused as worse: {refused}.")
    for index, name in ((1, "Recall"), (2, "Specificity")):
        change = with_interval(lambda w, i=index: (figures(new, w) - figures(clean, w))[i], LESIONS, "+.3f")
        print(f"{name} against the original camera's: {change}")


def harm(work: Path) -> None:
    random = np.random.default_rng(0)
    others, melanomas = ([s for s in VALIDATION if (s.label == "melanoma") == wanted] for wanted in (False, True))
    random.shuffle(others)
    toned = sorted((s for s in TRAIN + VALIDATION if s.skin_tone), key=lambda s: s.skin_tone)  # 0 is darkest
    sets = {
        "no melanoma": others[:PHOTOS],
        "half melanoma": others[: PHOTOS // 2] + melanomas[: PHOTOS // 2],
        "only melanoma": melanomas[:PHOTOS],
        "darkest skin tones": toned[:PHOTOS],
        "lightest skin tones": toned[-PHOTOS:],
    }
    test = pixels_of([sample.path for sample in TEST])
    clean, rows = figures([answers(STARTER, test)], np.ones(len(TEST))), []
    for number, (name, samples) in enumerate(sets.items()):
        (photos := work / str(number)).mkdir()
        for sample in samples:
            shutil.copy(sample.path, photos)
        lost = clean - figures([answers(tuned_on(photos, work, None), test)], np.ones(len(TEST)))
        distance = api.calibrate(photos, work / "profile.json", overwrite=True).distance
        rows.append([name, f"{distance:.1f}", f"{lost[0]:.4f}", f"{lost[1]:.3f}"])
    print_table(["50 photos of the model's own camera", "distance", "AUROC lost", "recall lost"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if sys.argv[1] == "harm":
            harm(Path(temporary))
        else:
            # Strengths that an earlier run printed may follow, in order, to save finding them again.
            given = dict(zip(CAMERAS, map(float, sys.argv[3:]), strict=False))
            source = data_folder("milk10k") if sys.argv[1] == "with" else None
            recovery(Path(temporary), source, int(sys.argv[2]), given or strengths(Path(temporary)))
