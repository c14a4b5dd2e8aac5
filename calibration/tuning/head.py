"""Changing the head alone: a ridge-penalised linear term on the logits, from the frozen backbone's features."""

from dataclasses import dataclass

import torch
from numpy.typing import NDArray
from torch import Tensor

from cofida_mobile.models import Student
from cofida_mobile.utils.lbfgs import minimise

from .label_loss import LabelLoss
from .new_classes import drift, linear

RIDGES = (1.0, 0.2)
_BIAS_RIDGE = 0.5
_ANCHOR = 0.3


@dataclass(frozen=True)
class Anchor:
    """Source photos, whose log-odds should stay as the old model gave them."""

    features: Tensor
    old: Student
    logits: Tensor


def change_head(
    student: Student, features: Tensor, classes: NDArray, ridge: float, balance: float, anchor: Anchor | None
) -> Student:
    """The student with the change, which adds to any that it has. No weight is copied."""
    labels, loss = torch.from_numpy(classes), LabelLoss(student.description.task, classes, balance)
    deviation, mean = torch.std_mean(features, dim=0)
    deviation = deviation + 0.3 * deviation.mean() + 1e-9
    unit = deviation * (((features - mean) / deviation).square().sum(dim=1).mean().sqrt() + 1e-9)
    sets = [features, *([anchor.features] if anchor else [])]
    with torch.no_grad():
        known, inputs = [student.head(v).logits for v in sets], [(v - mean) / unit for v in sets]
    weight = torch.zeros(features.shape[1], known[0].shape[1], requires_grad=True)
    bias, scale = torch.zeros(weight.shape[1], requires_grad=True), student.description.calibration.scale

    def objective() -> Tensor:
        logits = [old + (x @ weight + bias) / scale for old, x in zip(known, inputs, strict=True)]
        penalty = (ridge * weight.square().sum() + _BIAS_RIDGE * bias.square().sum()) / (2 * len(labels))
        moved = _ANCHOR * drift(student, logits[1], anchor.old, anchor.logits) if anchor else 0
        return loss(student.calibrated_logits(logits[0]), labels).mean() + penalty + moved

    minimise(objective, [weight, bias], steps=40)
    slope = weight.detach().T / unit / scale
    offset, earlier = bias.detach() / scale - slope @ mean, student.head_change
    change = linear(slope + earlier.weight, offset + earlier.bias) if earlier else linear(slope, offset)
    return student.with_head_change(change)
