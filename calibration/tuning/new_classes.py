"""Giving a student other classes, and comparing it with the student that it was."""

import copy

import torch
from torch import Tensor, nn

from cofida_mobile.data.labels import class_of
from cofida_mobile.description import Calibration, Task
from cofida_mobile.models import Student
from cofida_mobile.models.film import zero_linear
from cofida_mobile.quantization.sensitivity import log_odds


def with_task(original: Student, task: Task) -> Student:
    """A copy for `task`. Each class starts from the row of the old class that held its label."""
    student, old = copy.deepcopy(original), original.description.task
    if task.classes == old.classes:
        return student.changed(task=task)
    rest = next(index for index, name in enumerate(old.classes) if name not in old.positive)
    rows = [row if (row := class_of(name, old)) is not None and row >= 0 else rest for name in task.classes]
    shared = torch.tensor([rows.count(row) for row in rows])  # classes that split one share its probability
    student = student.changed(task=task, calibration=Calibration())
    student.classifier[-1] = _with_rows(student.classifier[-1], rows, -shared.log())
    if student.head_change:
        student.head_change = _with_rows(student.head_change, rows, 0)
    return student


def _with_rows(layer: nn.Module, rows: list[int], shift: Tensor | float) -> nn.Linear:
    return linear(layer.get_parameter("weight")[rows], layer.get_parameter("bias")[rows] + shift)


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    with torch.random.fork_rng(devices=[]):
        layer = zero_linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def drift(student: Student, logits: Tensor, original: Student, old_logits: Tensor) -> Tensor:
    """How far the log-odds of a flag have moved from the old model's.

    Other classes bring other priors, and a threshold of their own, so there an offset is no fault.
    """
    old, new = original.description.task, student.description.task
    if old.name != new.name:
        return logits.new_zeros(())
    moved = log_odds(student, logits) - log_odds(original, old_logits)
    return moved.square().mean() if old == new else moved.var()
