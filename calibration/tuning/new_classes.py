"""Giving a student other classes, before its features are tuned."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cofida_mobile.data.labels import class_of
from cofida_mobile.description import UNLABELLED, Calibration, Task
from cofida_mobile.imaging.photos import Pixels
from cofida_mobile.inference.sharding import run_network
from cofida_mobile.models import Output, Student
from cofida_mobile.quantization.sensitivity import log_odds
from cofida_mobile.recipe import Recipe
from cofida_mobile.training import losses
from cofida_mobile.training.photos import TrainingPhotos
from cofida_mobile.training.stages.learner import class_weights

PHOTOS = 1500  # of each set
_LEARNING_RATE = 5e-3
_BATCH = 64


def with_task(original: Student, task: Task) -> Student:
    """A copy for `task`. Each class starts from the row of the old class that held its label."""
    student, old = copy.deepcopy(original), original.description.task
    if task != old:
        student = student.changed(task=task, calibration=Calibration())
        last = student.classifier[-1]
        rest = next(index for index, name in enumerate(old.classes) if name not in old.positive)
        rows = [row if (row := class_of(name, old)) is not None and row >= 0 else rest for name in task.classes]
        shared = torch.tensor([rows.count(row) for row in rows])  # classes that split one share its probability
        weight, bias = last.get_parameter("weight")[rows], last.get_parameter("bias")[rows] - shared.log()
        with torch.random.fork_rng(devices=[]):
            student.classifier[-1] = torch.nn.Linear(weight.shape[1], len(rows))
        student.classifier[-1].load_state_dict({"weight": weight, "bias": bias})
    return student


def place_outside_labels(student: Student, photos: TrainingPhotos) -> None:
    """A label such as "benign" has no class among eleven diagnoses, and yet must teach the model.

    Each such training photo takes the student's likeliest class on the label's side: positive or negative.
    """
    if not len(outside := np.flatnonzero(photos.train & (photos.classes < UNLABELLED))):
        return
    task, logits = student.description.task, student.calibrated_logits(photos.outputs(student, outside).logits)
    on_side = task.is_positive(np.arange(len(task.classes))) == photos.positive[outside, None]
    photos.classes[outside] = np.where(on_side, logits.numpy(), -np.inf).argmax(axis=1)
    photos.labelled[outside] = True


def drift(student: Student, logits: Tensor, original: Student, old_logits: Tensor) -> Tensor:
    """How far the log-odds of a flag have moved from the old model's.

    Other classes bring other priors, and a threshold of their own, so there an offset is no fault.
    """
    old, new = original.description.task, student.description.task
    if old.name != new.name:
        return logits.new_zeros(())
    moved = log_odds(student, logits) - log_odds(original, old_logits)
    return moved.square().mean() if old == new else moved.var()


def refit_classifier(
    student: Student, original: Student, target: TrainingPhotos, source: TrainingPhotos | None, recipe: Recipe
) -> None:
    """Hundreds of steps on stored features take seconds, and spare the backbone a wrong classifier's gradients."""
    settings, random = recipe.tune, np.random.default_rng(recipe.seed)
    labelled = target.some(target.train & target.labelled, PHOTOS)
    parts = np.array_split(labelled, -(-len(labelled) // 16))
    views = (view for part in parts for view in target.augmented(part, recipe.weak, random).pixels.numpy())
    sets = [
        (
            *_stored(student, original, [*target.cache.each(labelled), *views], np.tile(target.classes[labelled], 2)),
            class_weights(target, student, recipe.focal_alpha),
        )
    ]
    if source:
        indices = source.some(source.train, PHOTOS)
        stored = _stored(student, original, source.cache.each(indices), source.classes[indices])
        sets.append((*stored, class_weights(source, student, recipe.focal_alpha)))

    torch.manual_seed(recipe.seed)
    optimizer = torch.optim.Adam(student.classifier.requires_grad_(True).parameters(), fused=True)
    for step in range(settings.classifier_steps):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / settings.classifier_steps)
        for number, (u, old_logits, classes, alpha) in enumerate(sets):
            rows = torch.randint(len(u), (_BATCH,))
            logits = student.classifier(F.dropout(u[rows], 0.2))
            loss = settings.label_weight * losses.focal(logits, classes[rows], alpha, recipe.focal_gamma)
            if number:  # the source
                loss = loss + settings.answer_anchor * drift(student, logits, original, old_logits[rows])
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def _stored(
    student: Student, original: Student, photos: Iterable[Pixels], classes: np.ndarray
) -> tuple[Tensor, Tensor, Tensor]:
    """The student's edited features, the old model's logits, and the classes."""
    same = all(map(torch.equal, student.backbone.parameters(), original.backbone.parameters()))

    def both(pixels: Tensor) -> Output:
        output = student(pixels)
        return output._replace(logits=(original.head(output.v) if same else original(pixels)).logits)

    _, u, logits = run_network(both, photos)
    return u, logits, torch.from_numpy(classes)
