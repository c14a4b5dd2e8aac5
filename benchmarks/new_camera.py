"""What `tune` wins back from 50 pairs or 50 unlabelled photos, and what it costs where the camera is not new.

python benchmarks/new_camera.py simulated [development]
python benchmarks/new_camera.py phones | own

Tuning photos are MILK10k's validation photos, and results are on its test photos. `development` has other cameras,
and tunes on training photos and scores on validation photos.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from cameras import CAMERAS, DEVELOPMENT, Camera, second_shot
from common import Truth, clinical, data_folder, pixels_of, print_table, probabilities, with_interval
from PIL import Image

from cofida_mobile import api
from cofida_mobile.data import Sample, read_data
from cofida_mobile.models import Student

PHOTOS = 50
STARTER = api.load_model().student
MODEL, SIZE = STARTER.description, STARTER.preprocessing.size


def copied(samples: list[Sample], folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for sample in samples:
        shutil.copy(sample.path, folder)
    return folder


def shot(samples: list[Sample], camera: Camera, folder: Path, again: bool = False) -> list[Path]:
    """Under other names than the originals'. `again` makes it a second shot of each spot."""
    copied([], folder)
    for number, sample in enumerate(samples):
        pixels = np.array(Image.open(sample.path))
        pixels = camera.shoot(second_shot(pixels, number) if again else pixels, number)
        Image.fromarray(pixels).save(folder / f"IMG_{number:04}.jpg", quality=92)
    return sorted(folder.iterdir())


def drawn(samples: list[Sample], seed: int) -> list[Sample]:
    return [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))[:PHOTOS]]


def tuned(photos: Path, pairs: Path | None = None) -> Student:
    result = api.tune(photos, photos.parent / "run", pairs=pairs, overwrite=True)
    print(result.profile.look(), result.verdict(), file=sys.stderr)
    return api.load_model(result.student).student


def simulated(work: Path, cameras: dict[str, Camera], pool: list[Sample], test: list[Sample]) -> None:
    truth, clean = Truth(test, MODEL), probabilities(STARTER, pixels_of((s.path for s in test), SIZE))
    found = {}
    for seed, (name, camera) in enumerate(cameras.items()):
        pixels, spots = pixels_of(shot(test, camera, work / "test"), SIZE), drawn(pool, seed)
        shot(spots, camera, work / "new", again=True)
        models = (STARTER, tuned(work / "new"), tuned(work / "new", copied(spots, work / "old")))
        found[name] = [probabilities(model, pixels) for model in models]

    def area(names: list[str], method: int, weights: np.ndarray) -> float:
        return np.mean([truth.cancer_auroc(found[name][method], weights) for name in names])

    def cells(names: list[str], method: int) -> list[str]:
        differs = np.mean([MODEL.flags(found[name][method]) != MODEL.flags(clean) for name in names], axis=0)
        gap = np.mean([np.abs(MODEL.task.scores(found[name][method] - clean)) for name in names])
        shown = with_interval(lambda w: w @ differs / w.sum(), truth.groups, ".1%")
        return [f"{area(names, method, np.ones(len(test))):.3f}", shown, f"{gap:.3f}"]

    methods = ("untuned", "unlabelled", "pairs")
    groups = {name: [name] for name in cameras} | {"all": list(cameras)}
    rows = ([title, method, *cells(names, i)] for title, names in groups.items() for i, method in enumerate(methods))
    print_table(["camera", "method", "cancer AUROC", "decisions that differ", "gap in score"], rows)
    print(f"\nThe original camera: {truth.cancer_auroc(clean, np.ones(len(test))):.3f}")
    for method in (1, 2):

        def regained(w: np.ndarray, method: int = method) -> float:
            untuned = area(groups["all"], 0, w)
            return (area(groups["all"], method, w) - untuned) / (truth.cancer_auroc(clean, w) - untuned)

        print(f"Regained, {methods[method]}: {with_interval(regained, truth.groups, '.0%')}")


def phones(work: Path) -> None:
    """Each draw is judged on the patients that it does not hold."""
    samples = list(read_data(data_folder("pad_ufes_20")).samples)
    truth, pixels = Truth(samples, MODEL), pixels_of((s.path for s in samples), SIZE)
    before = probabilities(STARTER, pixels)

    def row(title: str, pool: list[Sample], draws: int) -> list[str]:
        runs = []
        for photos in (drawn(pool, seed) for seed in range(draws)):
            others = ~np.isin(truth.groups, [sample.group for sample in photos])
            runs.append((probabilities(tuned(copied(photos, work / "new")), pixels), others))

        def gains(w: np.ndarray, area: object = truth.cancer_auroc) -> list[float]:
            return [area(after, w * others) - area(before, w * others) for after, others in runs]

        return [
            f"{draws} draws of {title}",
            with_interval(lambda w: np.mean(gains(w)), truth.groups, "+.3f"),
            f"{min(gains(np.ones(len(samples)))):+.3f}",
            with_interval(lambda w: np.mean(gains(w, truth.melanoma_auroc)), truth.groups, "+.3f"),
        ]

    rows = (row("any lesions", samples, 10), row("moles", [s for s in samples if s.label == "nevus"], 3))
    print_table(["50 photos", "cancer AUROC gained", "in the worst draw", "melanoma AUROC gained"], rows)


def own(work: Path) -> None:
    train, validation, test = clinical("train", "val", "test")
    toned = sorted((s for s in validation + train if s.skin_tone), key=lambda s: s.skin_tone)  # 0 is darkest
    sets = {
        "moles": drawn([s for s in validation if s.label == "nevus"], 0),
        "cancers": drawn([s for s in validation if s.label in ("bcc", "melanoma", "scc")], 0),
        "the darkest skin": toned[:PHOTOS],
        "the lightest skin": toned[-PHOTOS:],
    }
    truth, pixels = Truth(test, MODEL), pixels_of((s.path for s in test), SIZE)
    before = probabilities(STARTER, pixels)

    def row(name: str) -> list[str]:
        student = tuned(copied(sets[name], work / "new"))
        after = probabilities(student, pixels)
        lost = with_interval(
            lambda w: truth.cancer_auroc(before, w) - truth.cancer_auroc(after, w), truth.groups, "+.4f"
        )
        recalls = [MODEL.flags(found)[truth.is_melanoma].mean() for found in (before, after)]
        return [name, "corrected" if student.correction else "unchanged", lost, f"{recalls[0] - recalls[1]:+.3f}"]

    print_table(
        ["50 photos of the model's own camera", "model", "cancer AUROC lost", "melanoma recall lost"], map(row, sets)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if sys.argv[1:] == ["simulated", "development"]:
            simulated(Path(temporary), DEVELOPMENT, *clinical("train", "val"))
        elif sys.argv[1] == "simulated":
            simulated(Path(temporary), CAMERAS, *clinical("val", "test"))
        else:
            {"phones": phones, "own": own}[sys.argv[1]](Path(temporary))
