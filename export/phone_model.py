"""The student as the converters see it: pixels in, probabilities and retake out, BatchNorm folded away."""

import copy
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from cofida_mobile.models import Student
from cofida_mobile.quantization.graph import Compute, LayerGraph
from cofida_mobile.quantization.passes import int8_graph

from .info import output_names


@dataclass(frozen=True)
class ExportInput:
    """What a file is made from: a student, and a frozen copy of its backbone as layers."""

    student: Student
    graph: LayerGraph
    refitted: bool  # its weights are no longer the reference's

    @classmethod
    def of(cls, student: Student, int8: bool = False) -> Self:
        student = copy.deepcopy(student)
        with int8_graph(student) if int8 else nullcontext(LayerGraph(student)) as graph:
            frozen = graph.frozen()
        return cls(student, frozen, refitted=False)

    @property
    def size(self) -> int:
        return self.student.description.preprocessing.size


class PhoneModel(nn.Module):
    def __init__(
        self, export_input: ExportInput, planar: bool, compute: Compute = lambda layer, inputs: layer(inputs)
    ) -> None:
        """`planar`: the input is 1×3×H×W, as Core ML hands over an image, and not 1×H×W×3."""
        super().__init__()
        self.student, self.body, self.compute = export_input.student, export_input.graph, compute
        self.prepare = export_input.student.normalise_planes if planar else export_input.student.normalise
        self.eval()

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        outputs = self.student.outputs_of(self.body(self.prepare(image), self.compute))
        return {name: getattr(outputs, name) for name in output_names(self.student.description)}
