"""Tuning to real phones: PAD-UFES-20's six classes, in folds by patient, and what is forgotten of MILK10k.

python benchmarks/real_phones.py table PRETRAIN_RUN   # of `pretrain milk10k --model <the starter>`
python benchmarks/real_phones.py curve
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import clinical, data_folder, print_table, probabilities, with_interval
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedGroupKFold

from cofida_mobile import api
from cofida_mobile.calibration.profile import Profile
from cofida_mobile.calibration.tuning.adaptation import Adaptation
from cofida_mobile.calibration.tuning.camera_simulator import CameraSimulator
from cofida_mobile.calibration.tuning.inputs import source_photos, target_photos
from cofida_mobile.calibration.tuning.new_classes import with_task
from cofida_mobile.data import read_data
from cofida_mobile.data.history import History
from cofida_mobile.data.labels import define_task
from cofida_mobile.evaluation.metrics import auroc
from cofida_mobile.imaging.photos import read_photo
from cofida_mobile.imaging.statistics import measure
from cofida_mobile.models import Student
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training.photos import TrainingPhotos, cached_sizes
from cofida_mobile.training.pretraining import Pretrained

FOLDS = 3
STEPS = 100  # for every method; fewer than the recipe has, so that all this runs in half an hour
RATES = (2e-3, 6e-3)  # tried on an inner fold
FINE_TUNING = {"beta1": 0, "beta2": 0, "inner_step": 0, "augment": False}
PAPER = {"inner_step": 0.1, "augment": False, "transform_chance": 0.5, "answer_anchor": 0, "feature_anchor": 0}


class Bench:
    def __init__(self, model: str | None = None) -> None:
        checkpoint = api.load_model(model)
        self.old, known = checkpoint.student, checkpoint.description
        self.size = known.preprocessing.size
        data = target_photos(read_data(data_folder("pad_ufes_20")), History(), cached_sizes(self.size))
        self.task = define_task(data, ["cancer"], every_class=True)
        self.pad = TrainingPhotos(data, self.task, self.size)
        self.pixels = np.stack(list(self.pad.cache.each(range(len(data.samples)))))
        self.measures = np.stack([measure(photo) for photo in self.pixels])
        history = History.find(checkpoint.path, checkpoint.identity)
        source = source_photos(read_data(data_folder("milk10k")), known, self.task, history, data)
        self.source = TrainingPhotos(source, self.task, self.size)

    def folds(self, among: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
        return [
            (among[a], among[b]) for a, b in splitter.split(among, self.pad.classes[among], self.pad.lesions[among])
        ]

    def tuned(self, train: np.ndarray, settings: dict, start: Pretrained | None = None) -> Student:
        """The stage that `tune` runs, without the int8 and threshold steps around it."""
        known, recipe = self.old.description, load_recipe("mobile")
        recipe = recipe.changed(tune=recipe.tune.changed(**{"steps": STEPS, **settings}))
        self.pad.train = np.isin(np.arange(len(self.pixels)), train)
        profile = Profile.of("phones", self.measures[train], self.size, "clinical", known.domains["clinical"])
        simulator = CameraSimulator(self.source, [profile], known) if recipe.tune.beta2 else None
        student = with_task(self.old, self.task)
        with tempfile.TemporaryDirectory() as folder:
            Adaptation(self.old, self.pad, simulator, [profile], recipe, start).retrain(student, Path(folder, "state"))
        return student

    def answers(self, student: Student, rows: np.ndarray) -> np.ndarray:
        return probabilities(student, self.pixels[rows]).argmax(axis=1)

    def f1(
        self, answers: np.ndarray, weights: np.ndarray | None = None, rows: np.ndarray | slice = slice(None)
    ) -> float:
        return f1_score(self.pad.classes[rows], answers, average="macro", sample_weight=weights)

    def best_rate(self, train: np.ndarray, settings: dict) -> float:
        inner, held = self.folds(train)[0]
        found = {
            r: self.f1(self.answers(self.tuned(inner, settings | {"learning_rate": r}), held), rows=held) for r in RATES
        }
        print(f"inner fold, {settings}: {found}", file=sys.stderr)
        return max(found, key=found.__getitem__)


class Memory:
    """What is forgotten of MILK10k's clinical test photos."""

    def __init__(self, bench: Bench) -> None:
        (milk,) = clinical("test")
        self.pixels = np.stack([read_photo(sample.path, bench.size) for sample in milk])
        self.melanoma, self.lesions = np.array([s.label == "melanoma" for s in milk]), [s.group for s in milk]
        self.before = self.scores(bench.old)

    def scores(self, student: Student) -> np.ndarray:
        return probabilities(student, self.pixels)[:, student.description.task.classes.index("melanoma")]

    def lost(self, runs: list[np.ndarray]) -> str:
        def figure(weights: np.ndarray) -> float:
            before, *after = (auroc(self.melanoma, scores, weights) for scores in (self.before, *runs))
            return before - np.mean(after)

        return with_interval(figure, self.lesions)


def table(bench: Bench, pretrained: Pretrained) -> None:
    memory = Memory(bench)
    everything = np.arange(len(bench.pixels))
    answers: dict[str, np.ndarray] = defaultdict(lambda: np.zeros_like(everything))
    remembered = defaultdict(list)
    for train, test in bench.folds(everything):
        plain, guided = ({"learning_rate": bench.best_rate(train, settings)} for settings in (FINE_TUNING, {}))
        methods = {
            "no tuning: a new classifier only": (FINE_TUNING | {"steps": 1, "learning_rate": 1e-9}, None),
            "fine-tuning": (FINE_TUNING | plain, None),
            "with augmentation": (FINE_TUNING | plain | {"augment": True}, None),
            "pre-training": (FINE_TUNING | plain | {"augment": True}, pretrained),
            "guided-tuning as published": (PAPER | guided, None),
            "both": (PAPER | guided, pretrained),
            "the default": (guided, None),
        }
        for name, (settings, start) in methods.items():
            student = bench.tuned(train, settings, start)
            answers[name][test] = bench.answers(student, test)
            remembered[name].append(memory.scores(student))
            print(f"{name}: {bench.f1(answers[name][test], rows=test):.3f}", file=sys.stderr)

    def row(name: str) -> list[str]:
        found, patients = answers[name], bench.pad.lesions
        return [
            name,
            f"{np.mean(found == bench.pad.classes):.3f}",
            with_interval(lambda w: bench.f1(found, w), patients),
            with_interval(lambda w: bench.f1(found, w) - bench.f1(answers["fine-tuning"], w), patients, "+.3f"),
            memory.lost(remembered[name]),
        ]

    print_table(["method", "accuracy", "macro F1", "above fine-tuning", "MILK10k AUROC lost"], map(row, answers))


def curve(bench: Bench) -> None:
    everything, patients = np.arange(len(bench.pixels)), bench.pad.lesions
    memory = Memory(bench)

    def row(count: int) -> list[object]:
        plain, guided = np.zeros_like(everything), np.zeros_like(everything)
        remembered: tuple[list, list] = ([], [])
        for train, test in bench.folds(everything):
            shuffled = np.random.default_rng(0).permutation(train)
            one_each = shuffled[np.unique(bench.pad.classes[shuffled], return_index=True)[1]]
            some = np.array([*dict.fromkeys([*one_each, *shuffled])][:count])
            for found, kept, settings in zip((plain, guided), remembered, (FINE_TUNING, {}), strict=True):
                student = bench.tuned(some, settings)
                found[test] = bench.answers(student, test)
                kept.append(memory.scores(student))
        gain = with_interval(lambda w: bench.f1(guided, w) - bench.f1(plain, w), patients, "+.3f")
        return [count, f"{bench.f1(plain):.3f}", f"{bench.f1(guided):.3f}", gain, *map(memory.lost, remembered)]

    print_table(
        ["labelled photos", "fine-tuning", "the default", "difference", "forgotten: fine-tuning", "the default"],
        map(row, (25, 100, 400)),
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["table"]:
        table(Bench(), Pretrained.load(Path(sys.argv[2], "backbone.safetensors")))
    else:
        curve(Bench())
