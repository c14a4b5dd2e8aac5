"""CoFiDA-M's experiments under the unlabelled-target protocol, at a budget for two cores.

python benchmarks/paper.py ablations FOLDER   # each method and ablation; finished ones are kept in FOLDER
python benchmarks/paper.py b2 FOLDER STEPS    # the `paper` recipe itself, cut to STEPS of each stage
python benchmarks/paper.py seeds FOLDER       # a shortened `mobile` recipe, three times
"""

import copy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import data_folder, print_table, with_interval
from domain_adaptation import ALIGNMENTS, AlignmentStage, tent

from cofida_mobile import api
from cofida_mobile.checkpoint import load_checkpoint, save_checkpoint
from cofida_mobile.data import read_data
from cofida_mobile.data.labels import class_indices
from cofida_mobile.evaluation.metrics import TITLES, auroc
from cofida_mobile.models import Network, Student, Teacher
from cofida_mobile.recipe import Recipe, load_recipe
from cofida_mobile.training.hardware import create_accelerator
from cofida_mobile.training.loop import fit
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.pipeline import Goal, describe_teacher
from cofida_mobile.training.protocol import with_visible_labels
from cofida_mobile.training.stages.distillation import DistillationStage, student_of
from cofida_mobile.training.stages.learner import LearnerStage
from cofida_mobile.training.stages.teacher import TeacherStage

MOBILE = "mobilenetv4_conv_small.e2400_r224_in1k"
DOMAINS = ("dermoscopic", "clinical")
NO_CONCEPTS = {"concepts": False}
TEACHERS = {  # changes to the recipe's [teacher]
    "source only": NO_CONCEPTS | {"kl_weight": 0, "feature_weight": 0, "edit_weight": 0},
    "Mean Teacher": NO_CONCEPTS,
    "teacher": {},
    "teacher, no gate": {"gated": False},
    "teacher, concatenation": {"film": False},
    "teacher, with our guide": {"guide_weight": 0.25},
}
STUDENTS = {  # changes to its [student]
    "student": {},
    "student, logits only": {"feature_weight": 0},
    "student, matching v": {"match": "v"},
}
SHORT_MOBILE = f'[teacher]\nbackbone = "{MOBILE}"\nepochs = 7\n[student]\nepochs = 4\n[int8]\nepochs = 0\n'


class Bench:
    def __init__(self, folder: Path, recipe: Recipe, steps: int | None = None) -> None:
        self.folder, self.recipe, self.steps = folder, recipe, steps
        labelled = read_data(data_folder("milk10k"))
        self.data = with_visible_labels(labelled, "unlabelled-target", "dermoscopic")
        task = self._teacher(recipe, pretrained=False).description.task
        self.photos = TrainingPhotos(self.data, task, recipe.image_size)
        self.test = np.flatnonzero([sample.split == "test" for sample in labelled.samples])
        self.melanoma = class_indices(labelled, task)[self.test] == 1
        self.scores: dict[str, np.ndarray] = {}

    def kept(self, name: str, make: Callable[[], Network]) -> Network:
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            print(name, file=sys.stderr)
            torch.manual_seed(0)
            save_checkpoint(make(), path)
        network = load_checkpoint(path).network
        if not (answers := path.with_suffix(".npy")).exists():
            with torch.no_grad():
                logits = self.photos.outputs(network, self.test).logits
            np.save(answers, logits.softmax(dim=1)[:, 1].numpy())
        self.scores[name] = np.load(answers)
        return network

    def taught(self, changes: dict, stage: Callable[..., LearnerStage] = TeacherStage) -> Network:
        recipe = self.recipe.changed(teacher=self.recipe.teacher.changed(**changes))
        return self._fitted(stage(self._teacher(recipe), self.photos, recipe))

    def distilled(self, teacher: Teacher, changes: dict, from_imagenet: bool = False) -> Network:
        recipe = self.recipe.changed(student=self.recipe.student.changed(**changes))
        student = student_of(teacher, recipe)
        if from_imagenet:
            student = Student(student.description, pretrained=True)
        return self._fitted(DistillationStage(student, teacher, self.photos, recipe))

    def show(self, against: Callable[[str], str]) -> None:
        derm, clinic = (self.photos.domains[self.test] == name for name in DOMAINS)
        sick, lesions = self.melanoma[clinic], self.photos.lesions[self.test][clinic]

        def row(name: str) -> list[str]:
            scores, other = self.scores[name][clinic], self.scores[against(name)][clinic]
            gain = with_interval(lambda w: auroc(sick, scores, w) - auroc(sick, other, w), lesions, "+.3f")
            return [
                name,
                f"{auroc(self.melanoma[derm], self.scores[name][derm]):.3f}",
                with_interval(lambda w: auroc(sick, scores, w), lesions),
                f"{np.mean(scores[sick] >= 0.5):.2f} / {np.mean(scores[~sick] < 0.5):.2f}",
                f"{gain} on {against(name)}" if against(name) != name else "",
            ]

        print_table(["model", *DOMAINS, "recall / specificity", "clinical, paired"], map(row, self.scores))

    def _teacher(self, recipe: Recipe, pretrained: bool = True) -> Teacher:
        description = describe_teacher(self.data, recipe, Goal("unlabelled-target"))
        return Teacher(description, pretrained)

    def _fitted(self, stage: LearnerStage) -> Network:
        stage.steps_per_epoch = self.steps or stage.steps_per_epoch
        if stage.settings.epochs == 1:  # there is no epoch to choose
            stage.validate = lambda: 0.0
        (state := self.folder / "state").unlink(missing_ok=True)
        fit(stage, stage.settings, create_accelerator(), 0, state)
        state.unlink()
        return stage.result


def shortened(teacher: dict, student: dict, **changes: object) -> Recipe:
    paper = load_recipe("paper")
    return paper.changed(teacher=paper.teacher.changed(**teacher), student=paper.student.changed(**student), **changes)


def ablations(folder: Path) -> None:
    bench = Bench(
        folder, shortened({"backbone": MOBILE, "epochs": 3}, {"backbone": MOBILE, "epochs": 1}, image_size=128)
    )
    models = {name: bench.kept(name, partial(bench.taught, changes)) for name, changes in TEACHERS.items()}
    target = bench.photos.some(bench.photos.train & ~bench.photos.labelled, 3200)
    bench.kept("TENT", lambda: tent(models["source only"], bench.photos, target))
    for method in ALIGNMENTS:
        bench.kept(method, partial(bench.taught, NO_CONCEPTS, partial(AlignmentStage, method=method)))
    bench.kept("student of the paper's teacher", partial(bench.distilled, models["teacher"], {}))
    # The paper's teacher collapses on clinical photos, and its students would tell nothing apart.
    teacher = models["teacher, with our guide"]
    for name, changes in STUDENTS.items():
        bench.kept(name, partial(bench.distilled, teacher, changes))
    # A student that began as a copy of a broken teacher would show nothing about distillation.
    torch.manual_seed(0)
    random, zero = Teacher(teacher.description), copy.deepcopy(teacher)
    zero.load_state_dict({name: torch.zeros_like(value) for name, value in zero.state_dict().items()})
    for name, which in (("trained", teacher), ("random", random), ("zero", zero)):
        bench.kept(f"student, from ImageNet, {name} teacher", partial(bench.distilled, which, {}, True))
    bench.show(lambda name: name.partition(",")[0] if "," in name else "source only")


def b2(folder: Path, steps: int) -> None:
    # Half the paper's batch: with so few photos seen, more steps count for more.
    bench = Bench(folder, shortened({"epochs": 1}, {"epochs": 1}, batch_size=16), steps)
    teacher = bench.kept("teacher", partial(bench.taught, {}))
    bench.kept("student", partial(bench.distilled, teacher, {}))
    bench.show(lambda _: "teacher")


def seeds(folder: Path) -> None:
    runs = [folder / f"seed{seed}" for seed in range(3)]
    for seed, run in enumerate(runs):
        if not (run / "student.safetensors").exists():
            (recipe := run.with_suffix(".toml")).write_text(f"seed = {seed}\n{SHORT_MOBILE}")
            api.train(data_folder("milk10k"), run, recipe=recipe, protocol="unlabelled-target")
    found = api.compare([data_folder(name) for name in ("milk10k", "pad_ufes_20")], models=runs)
    print_table(["data", "domain", "model", "photos", "positive", *TITLES.values()], found.rows())


if __name__ == "__main__":
    (folder := Path(sys.argv[2])).mkdir(parents=True, exist_ok=True)
    {"ablations": ablations, "b2": b2, "seeds": seeds}[sys.argv[1]](folder, *map(int, sys.argv[3:]))
