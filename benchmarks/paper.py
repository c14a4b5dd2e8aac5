"""CoFiDA-M's experiments under the unlabelled-target protocol, at a budget for two cores.

python benchmarks/paper.py start FOLDER       # how adaptation starts, judged without any clinical label
python benchmarks/paper.py seeds FOLDER       # teacher, student and source only, three times
python benchmarks/paper.py ablations FOLDER   # each other method and ablation
python benchmarks/paper.py mobile FOLDER      # the `mobile` recipe, shortened and whole

Finished models are kept in FOLDER, and are not trained again.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from common import Truth, clinical, data_folder, print_table, with_interval
from domain_adaptation import ALIGNMENTS, AlignmentStage, PseudoLabelStage, tent

from cofida_mobile import api
from cofida_mobile.checkpoint import load_checkpoint, save_checkpoint
from cofida_mobile.data import read_data
from cofida_mobile.data.labels import class_indices
from cofida_mobile.evaluation.evaluate import Chosen
from cofida_mobile.evaluation.metrics import auroc
from cofida_mobile.inference.classifier import classify
from cofida_mobile.models import Network, Student, Teacher
from cofida_mobile.recipe import load_recipe
from cofida_mobile.training.collapse import collapse
from cofida_mobile.training.hardware import create_accelerator
from cofida_mobile.training.loop import fit
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.pipeline import Goal, describe_teacher
from cofida_mobile.training.protocol import with_visible_labels
from cofida_mobile.training.stages.distillation import DistillationStage, student_of
from cofida_mobile.training.stages.learner import LearnerStage
from cofida_mobile.training.stages.teacher import TeacherStage

MOBILE, SIZE, TEACHER_EPOCHS, STUDENT_EPOCHS = "mobilenetv4_conv_small.e2400_r224_in1k", 96, 3, 1
DOMAINS = ("dermoscopic", "clinical")
NO_CONCEPTS = {"concepts": False}
SOURCE_ONLY = NO_CONCEPTS | {"kl_weight": 0, "feature_weight": 0, "edit_weight": 0}
STARTS = {  # changes to the recipe's [teacher]
    "teacher": {},
    "teacher, consistency as printed": {"balanced_consistency": False},
    "teacher, no frozen start": {"frozen_start": 0},
}
TEACHERS = {
    "Mean Teacher": NO_CONCEPTS,
    "teacher, no gate": {"gated": False},
    "teacher, concatenation": {"film": False},
}
STUDENTS = {"student, logits only": {"feature_weight": 0}, "student, matching v": {"match": "v"}}
SHORT_MOBILE = "[student]\nepochs = 10\n[int8]\nepochs = 0\n"


class Bench:
    def __init__(self, folder: Path) -> None:
        paper = load_recipe("paper")
        self.folder, self.recipe = (
            folder,
            paper.changed(
                image_size=SIZE,
                teacher=paper.teacher.changed(backbone=MOBILE, epochs=TEACHER_EPOCHS),
                student=paper.student.changed(backbone=MOBILE, epochs=STUDENT_EPOCHS),
            ),
        )
        labelled = read_data(data_folder("milk10k"))
        self.data = with_visible_labels(labelled, "unlabelled-target", "dermoscopic")
        self.model = describe_teacher(self.data, self.recipe, Goal("unlabelled-target"))
        self.photos = TrainingPhotos(self.data, self.model.task, SIZE)
        self.held_out = np.flatnonzero(~self.photos.train)
        self.melanoma = class_indices(labelled, self.model.task)[self.held_out] == 1
        self.scores: dict[str, np.ndarray] = {}

    def kept(self, name: str, make: Callable[[], Network]) -> Network:
        if not (path := self.folder / f"{name}.safetensors").exists():
            print(name, file=sys.stderr)
            torch.manual_seed(self.recipe.seed)
            save_checkpoint(make(), path)
        network = load_checkpoint(path).network
        if not (stored := path.with_suffix(".npy")).exists():
            np.save(stored, self.photos.outputs(network, self.held_out).logits.softmax(dim=1)[:, 1].numpy())
        self.scores[name] = np.load(stored)
        return network

    def taught(self, changes: dict, stage: Callable[..., LearnerStage] = TeacherStage) -> Network:
        recipe = self.recipe.changed(teacher=self.recipe.teacher.changed(**changes))
        teacher = Teacher(describe_teacher(self.data, recipe, Goal("unlabelled-target")), pretrained=True)
        return self._fitted(stage(teacher, self.photos, recipe))

    def distilled(self, teacher: Teacher, changes: dict, from_imagenet: bool = False) -> Network:
        recipe = self.recipe.changed(student=self.recipe.student.changed(**changes))
        student = student_of(teacher, recipe)
        if from_imagenet:
            student = Student(student.description, pretrained=True)
        return self._fitted(DistillationStage(student, teacher, self.photos, recipe))

    def rows(self, validation: bool) -> list[np.ndarray]:
        """The dermoscopic and the clinical photos of one split."""
        split, domains = self.photos.val[self.held_out] == validation, self.photos.domains[self.held_out]
        return [split & (domains == name) for name in DOMAINS]

    def collapsed(self, name: str) -> str:
        source, target = (np.column_stack([1 - s, s]) for rows in self.rows(True) for s in [self.scores[name][rows]])
        return collapse(self.model, source, target, unlabelled=True) or "no"

    def show_without_labels(self) -> None:
        derm, clinic = self.rows(validation=True)
        rows = (
            [
                name,
                f"{auroc(self.melanoma[derm], s[derm]):.3f}",
                *(f"{np.mean(s[r] >= 0.5):.1%}" for r in (derm, clinic)),
                self.collapsed(name),
            ]
            for name, s in self.scores.items()
        )
        print_table(["model", "dermoscopic AUROC", "flagged: dermoscopic", "clinical", "collapsed"], rows)

    def show(self, groups: dict[str, list[str]], against: Callable[[str], str]) -> None:
        """On the test lesions. Each row is the mean of its group of models."""
        derm, clinic = self.rows(validation=False)
        sick, lesions = self.melanoma[clinic], self.photos.lesions[self.held_out][clinic]

        def area(title: str, weights: np.ndarray | None, rows: np.ndarray = clinic) -> float:
            return np.mean([auroc(self.melanoma[rows], self.scores[name][rows], weights) for name in groups[title]])

        def row(title: str) -> list[str]:
            flags = np.array([self.scores[name][clinic] >= 0.5 for name in groups[title]])
            gain = with_interval(lambda w: area(title, w) - area(against(title), w), lesions, "+.3f")
            return [
                title,
                f"{area(title, None, derm):.3f}",
                with_interval(partial(area, title), lesions),
                f"{flags[:, sick].mean():.2f} / {1 - flags[:, ~sick].mean():.2f}",
                f"{gain} on {against(title)}" if against(title) != title else "",
                ", ".join(map(self.collapsed, groups[title])),
            ]

        print_table(["model", *DOMAINS, "recall / specificity", "clinical, paired", "collapsed"], map(row, groups))

    def _fitted(self, stage: LearnerStage) -> Network:
        stage.validate = lambda: 0.0  # the last epoch is kept
        (state := self.folder / f"state-{os.getpid()}").unlink(missing_ok=True)
        fit(stage, stage.settings, create_accelerator(), self.recipe.seed, state)
        state.unlink()
        return stage.result


def start(folder: Path) -> None:
    bench = Bench(folder)
    for name, changes in STARTS.items():
        bench.kept(name, partial(bench.taught, changes))
        bench.show_without_labels()
    bench.kept("teacher, with pseudo-labels", partial(bench.taught, {}, PseudoLabelStage))
    bench.show_without_labels()


def seeds(folder: Path) -> None:
    bench, suffixes = Bench(folder), ("", " 1", " 2")
    for seed, suffix in enumerate(suffixes):
        bench.recipe = bench.recipe.changed(seed=seed)
        bench.kept(f"source only{suffix}", partial(bench.taught, SOURCE_ONLY))
        teacher = bench.kept(f"teacher{suffix}", partial(bench.taught, {}))
        bench.kept(f"student{suffix}", partial(bench.distilled, teacher, {}))
    groups = {name: [name + suffix for suffix in suffixes] for name in ("source only", "teacher", "student")}
    bench.show(groups | {name: [name] for name in list(bench.scores)[3:]}, lambda _: "source only")
    unseen = TrainingPhotos(read_data(data_folder("ham10000")), bench.model.task, SIZE)
    some = unseen.some(unseen.labelled, 2000)
    for title in ("source only", "student"):
        networks = [load_checkpoint(folder / f"{name}.safetensors").network for name in groups[title]]
        found = [unseen.outputs(network, some).logits.softmax(dim=1)[:, 1].numpy() for network in networks]

        def area(weights: np.ndarray, found: list[np.ndarray] = found) -> float:
            return np.mean([auroc(unseen.positive[some], scores, weights) for scores in found])

        print(f"{title}, on {len(some)} photos of HAM10000: {with_interval(area, unseen.lesions[some])}")


def ablations(folder: Path) -> None:
    bench = Bench(folder)
    source_only = bench.kept("source only", partial(bench.taught, SOURCE_ONLY))
    teacher = bench.kept("teacher", partial(bench.taught, {}))
    bench.kept("student", partial(bench.distilled, teacher, {}))
    target = bench.photos.some(bench.photos.train & ~bench.photos.labelled, 3200)
    bench.kept("TENT", lambda: tent(source_only, bench.photos, target))
    for name, changes in STUDENTS.items():
        bench.kept(name, partial(bench.distilled, teacher, changes))
    for name, changes in TEACHERS.items():
        bench.kept(name, partial(bench.taught, changes))
    for method in ALIGNMENTS:
        bench.kept(method, partial(bench.taught, NO_CONCEPTS, partial(AlignmentStage, method=method)))
    # A student that began as a copy of a broken teacher would show nothing about distillation.
    torch.manual_seed(0)
    bench.kept("student, of a random teacher", partial(bench.distilled, Teacher(teacher.description), {}, True))
    bench.show(
        {name: [name] for name in bench.scores}, lambda name: name.partition(",")[0] if "," in name else "source only"
    )


def mobile(folder: Path) -> None:
    """Shortened, as a melanoma-or-not classifier, which is the paper's task; and whole, with every diagnosis."""
    (short := folder / "short.toml").write_text(SHORT_MOBILE)

    def rows(name: str, recipe: Path | str, every_class: bool) -> Iterator[list[object]]:
        if not (folder / name / "student.safetensors").exists():
            options = {"protocol": "unlabelled-target", "positive": ["melanoma"], "every_class": every_class}
            api.train(data_folder("milk10k"), folder / name, recipe=recipe, **options)
        for data in ("milk10k", "ham10000"):
            found = api.evaluate(data_folder(data), model=folder / name)
            for domain, metrics in found.domains.items():
                figures = map(metrics.shown, ("auroc", "recall", "specificity"))
                yield [name, data, domain, metrics.n, *figures, found.melanoma_against_nevus[domain]]

    header = ["run", "data", "domain", "photos", "AUROC", "recall", "specificity", "melanoma against nevus"]
    print_table(header, chain(rows("mobile", "mobile", True), rows("mobile, short", short, False)))
    print(f"HAM10000, given its mix of diagnoses: {with_known_mix(folder / 'mobile')}")


def with_known_mix(run: Path) -> str:
    """The melanoma AUROC after Bayes' rule has swapped MILK10k's shares of the diagnoses for HAM10000's own.

    That takes HAM10000's labels, so it explains the protocol's result and is not one.
    """
    model = api.load_model(run)
    unseen = Chosen.of([model], read_data(data_folder("ham10000")), "all").data.samples
    truth, learnt = (Truth(samples, model.description) for samples in (unseen, *clinical("train")))
    there, here = (np.bincount(each.classes, minlength=len(model.description.task.classes)) for each in (truth, learnt))
    shifted = classify(model, unseen).probabilities * there / here
    return with_interval(partial(truth.melanoma_auroc, shifted / shifted.sum(axis=1, keepdims=True)), truth.groups)


if __name__ == "__main__":
    (folder := Path(sys.argv[2])).mkdir(parents=True, exist_ok=True)
    {"start": start, "seeds": seeds, "ablations": ablations, "mobile": mobile}[sys.argv[1]](folder)
