"""The student as the converters see it: pixels in, the decision and its grounds out, BatchNorm folded away."""

import copy
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from cofida_mobile.description import Description, Outputs
from cofida_mobile.models import Student
from cofida_mobile.quantization.graph import Compute, LayerGraph, as_it_is
from cofida_mobile.quantization.passes import int8_graph
from cofida_mobile.quantization.pooling import pool_in_stages

from .info import output_labels

_STEEPNESS, _FP16_SAFE = 20_000, 60_000


@dataclass(frozen=True)
class ExportInput:
    """What a file is made from: a student, and a frozen copy of its backbone as layers."""

    student: Student
    graph: LayerGraph
    refitted: bool  # its weights are no longer the reference's

    @classmethod
    def of(cls, student: Student, int8: bool = False, refitted: bool = False) -> Self:
        student = copy.deepcopy(student)
        with int8_graph(student) if int8 else nullcontext(LayerGraph(student)) as graph:
            frozen = graph.frozen()
        if not int8:  # XNNPACK has no int8 average pool
            pool_in_stages(frozen, student.blank())
        return cls(student, frozen, refitted)

    @property
    def size(self) -> int:
        return self.student.description.preprocessing.size


class PhoneModel(nn.Module):
    def __init__(self, export_input: ExportInput, planar: bool, compute: Compute = as_it_is) -> None:
        """`planar`: the input is 1×3×H×W, as Core ML hands over an image, and not 1×H×W×3."""
        super().__init__()
        self.student, self.body, self.compute = export_input.student, export_input.graph, compute
        self.prepare = export_input.student.normalise_planes if planar else export_input.student.normalise
        self.eval()

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        description = self.student.description
        outputs = self.student.outputs_of(self.body(self.prepare(image), self.compute))
        named = outputs._asdict() | {"decision": decision_of(description, outputs)}
        return {name: named[name] for name in output_labels(description)}


def decision_of(description: Description, outputs: Outputs) -> Tensor:
    """`Description.decisions` as a one-hot row, in arithmetic that every accelerator has.

    Each comparison is a ramp narrower than fp16's last digit. Whatever is neither flagged nor cleared is a retake, so
    a runtime that clamps NaN to 0 cannot clear a photo.
    """
    probabilities, threshold = outputs.probabilities, description.threshold.value
    positive = torch.tensor([float(name in description.task.positive) for name in description.task.classes])
    margin = (probabilities * positive).sum(dim=1, keepdim=True) - threshold
    steep = margin * min(_FP16_SAFE, _STEEPNESS / max(threshold, 1e-9))
    answer = _ramp(torch.cat([-steep, steep + 6], dim=1))
    if description.architecture.retake:
        lead = outputs.retake[:, :1] - outputs.retake[:, 1:].amax(dim=1, keepdim=True)
        answer = answer * _ramp(lead * _FP16_SAFE + 6)
    return torch.cat([answer, 1 - answer.sum(dim=1, keepdim=True)], dim=1)


def _ramp(x: Tensor) -> Tensor:
    """From 0 to 1, as x goes from 0 to 6. XNNPACK takes no clamp to 1."""
    return nn.functional.relu6(x) * (1 / 6)
