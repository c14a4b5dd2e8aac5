"""Tuning on labels: PAD-UFES-20's six diagnoses, in three folds by patient, and what is forgotten of MILK10k.

python benchmarks/real_phones.py curve
python benchmarks/real_phones.py table FOLDER/starter   # which pretraining.py leaves in FOLDER
"""

import copy
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from common import Truth, clinical, data_folder, listed, pixels_of, print_table, probabilities, with_interval
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedGroupKFold

from cofida_mobile import api
from cofida_mobile.calibration.tuning.adaptation import Adaptation
from cofida_mobile.calibration.tuning.camera_simulator import CameraSimulator
from cofida_mobile.calibration.tuning.inputs import source_photos
from cofida_mobile.calibration.tuning.labelled import HEAD, CrossValidation
from cofida_mobile.data import read_data
from cofida_mobile.data.history import History
from cofida_mobile.models import Student
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.pretraining import Pretrained
from cofida_mobile.training.run_folder import RunFolder

FINE_TUNING = {"beta1": 0, "beta2": 0, "augment": False, "batch_size": 16}
PAPER = load_recipe("paper").tune.model_dump(exclude={"steps", "batch_size", "class_balance"})
STARTER = api.load_model()
MODEL, SIZE = STARTER.description, STARTER.description.preprocessing.size


class Bench:
    def __init__(self, work: Path) -> None:
        self.work, self.data = work, read_data(data_folder("pad_ufes_20"))
        self.truth, self.pixels = Truth(self.data.samples, MODEL), pixels_of((s.path for s in self.data.samples), SIZE)
        splitter = StratifiedGroupKFold(3, shuffle=True, random_state=0)
        self.folds = list(splitter.split(self.pixels, self.truth.classes, self.truth.groups))
        (milk,) = clinical("test")
        self.milk, self.milk_pixels = Truth(milk, MODEL), pixels_of((s.path for s in milk), SIZE)
        self.remembered = probabilities(STARTER.student, self.milk_pixels)

    def some(self, pool: np.ndarray, count: int) -> np.ndarray:
        """Whole patients, at random."""
        patients = np.unique(self.truth.groups[pool], return_inverse=True)[1]
        return pool[np.argsort(np.random.default_rng(0).permutation(patients.max() + 1)[patients])][:count]

    def by_tune(self, rows: np.ndarray, **options: object) -> Student:
        table = listed([self.data.samples[row] for row in rows], self.work / "labels.csv", "label", "group")
        start = time.perf_counter()
        try:
            tuned = api.tune(table, self.work / "run", overwrite=True, **options)
        except api.CheckFailedError as error:  # the user is left with the starter
            print(error, file=sys.stderr)
            return STARTER.student
        print(len(rows), tuned.method, tuned.methods, f"{time.perf_counter() - start:.0f} s", file=sys.stderr)
        return api.load_model(tuned.student).student

    def by_method(
        self, rows: np.ndarray, settings: dict | None, source: bool = False, start: object = None, labels: bool = True
    ) -> Student:
        """One fit, without the choice around it. With no `settings`, the head alone."""
        recipe = load_recipe("mobile")
        recipe = recipe.changed(tune=recipe.tune.changed(**settings or {}))
        samples = (self.data.samples[row] for row in rows)
        data = self.data.having(s if labels else replace(s, label=None) for s in samples).all_in("train")
        target, simulator = TrainingPhotos(data, MODEL.task, SIZE), None
        if source:
            profile = api.calibrate([s.path for s in data.samples], self.work / "profile.json", overwrite=True)
            simulator = CameraSimulator(self.source, [profile], MODEL)
        with tempfile.TemporaryDirectory() as folder:
            adaptation = Adaptation(STARTER.student, target, simulator, recipe, start, RunFolder(Path(folder)))
            student = adaptation.started(copy.deepcopy(STARTER.student))
            if labels:
                student = CrossValidation(target, student, recipe.tune).head(HEAD, student, None).fit(target.train)
            return student if settings is None else adaptation.guide(student, target.train, "tuning")

    @cached_property
    def source(self) -> TrainingPhotos:
        history = History.find(STARTER.path, STARTER.identity)
        milk = source_photos(read_data(data_folder("milk10k")), MODEL, MODEL.task, history, self.data)
        return TrainingPhotos(milk, MODEL.task, SIZE)

    def scored(self, students: Iterable[Student]) -> tuple[np.ndarray, np.ndarray]:
        """One student for each fold → probabilities for all of PAD-UFES-20, and the last one's for MILK10k."""
        found = np.zeros((len(self.pixels), len(MODEL.task.classes)))
        for student, (_, test) in zip(students, self.folds, strict=True):
            found[test] = probabilities(student, self.pixels[test])
        return found, probabilities(student, self.milk_pixels)

    def f1(self, found: np.ndarray, weights: np.ndarray) -> float:
        """Of the likeliest class, over the six diagnoses."""
        classes = self.truth.classes
        return f1_score(
            classes, found.argmax(axis=1), labels=np.unique(classes), average="macro", sample_weight=weights
        )

    def table(self, rows: Iterable[tuple[str, tuple[np.ndarray, np.ndarray], np.ndarray]], baseline: str) -> None:
        def cells(title: str, scored: tuple[np.ndarray, np.ndarray], other: np.ndarray) -> list[str]:
            (found, milk), groups, everyone = scored, self.truth.groups, np.ones(len(self.pixels))
            return [
                title,
                with_interval(lambda w: self.f1(found, w), groups),
                with_interval(lambda w: self.f1(found, w) - self.f1(other, w), groups, "+.3f"),
                f"{self.truth.cancer_auroc(found, everyone):.3f}",
                f"{self.truth.melanoma_auroc(found, everyone):.3f}",
                with_interval(
                    lambda w: self.milk.cancer_auroc(self.remembered, w) - self.milk.cancer_auroc(milk, w),
                    self.milk.groups,
                ),
            ]

        header = ["", "macro F1", f"above {baseline}", "cancer AUROC", "melanoma AUROC", "MILK10k cancer AUROC lost"]
        print_table(header, (cells(*row) for row in rows))


def curve(bench: Bench, counts: list[int]) -> None:
    def rows() -> Iterable:
        for count in counts:
            sets = [bench.some(pool, count) for pool, _ in bench.folds]
            head = bench.scored(bench.by_method(some, None) for some in sets)
            yield f"{count}, the head alone", head, head[0]
            yield f"{count}, fine-tuning", bench.scored(bench.by_method(some, FINE_TUNING) for some in sets), head[0]
            yield f"{count}, `tune`", bench.scored(map(bench.by_tune, sets)), head[0]

    bench.table(rows(), "the head alone")


def table(bench: Bench, pretrained: Pretrained) -> None:
    """The paper's rows, and then each of its parts by itself. One fold, with all its 464 labels."""
    bench.folds = bench.folds[:1]
    ((pool, test),) = bench.folds
    methods = {
        "fine-tuning": (FINE_TUNING, False, None),
        "with random augmentation": (FINE_TUNING | {"augment": True}, False, None),
        "contrastive pre-training": (FINE_TUNING, False, pretrained),
        "guided-tuning": (PAPER, True, None),
        "both": (PAPER, True, pretrained),
        "guided-tuning, first order": (PAPER | {"second_order": False}, True, None),
        "guided-tuning, no inner step": (PAPER | {"inner_step": 0}, True, None),
        "guided-tuning, no labels": (PAPER, True, None, False),
        "guided-tuning, no labels, no consistency": (PAPER | {"consistency_weight": 0}, True, None, False),
    }
    truth, patients = bench.truth.classes[test], bench.truth.groups[test]
    students = {"no tuning": STARTER.student, "the head alone": bench.by_method(pool, None)}
    baseline = probabilities(students["the head alone"], bench.pixels[test])

    def f1(found: np.ndarray, weights: np.ndarray) -> float:
        return f1_score(truth, found.argmax(axis=1), labels=np.unique(truth), average="macro", sample_weight=weights)

    def row(name: str) -> list[str]:
        student = students.get(name) or bench.by_method(pool, *methods[name])
        found, milk = (probabilities(student, pixels) for pixels in (bench.pixels[test], bench.milk_pixels))
        return [
            name,
            f"{np.mean(found.argmax(axis=1) == truth):.3f}",
            with_interval(lambda w: f1(found, w), patients),
            with_interval(lambda w: f1(found, w) - f1(baseline, w), patients, "+.3f"),
            f"{bench.milk.cancer_auroc(milk, np.ones(len(milk))):.3f}",
        ]

    header = ["method", "accuracy", "macro F1", "above the head alone", "MILK10k cancer AUROC"]
    print_table(header, map(row, [*students, *methods]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if sys.argv[1] == "table":
            table(Bench(Path(temporary)), Pretrained.load(Path(sys.argv[2], "backbone.safetensors")))
        else:
            curve(Bench(Path(temporary)), [int(count) for count in sys.argv[2:]] or [50, 150, 450])
