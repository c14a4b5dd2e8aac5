"""A network's weights as their starting values plus a learnt change, in units of each weight's usual size.

Fitting for int8 scales some channels up and others down by large factors. With one learning rate for raw
weights, the small ones would be swamped; in these units every channel learns at the same pace.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from cofida_mobile.models import Output, Student

_HEAD_UNIT = 0.2  # the head may have new classes to learn, and starts some layers at zero


class ChangedStudent(nn.Module):
    """BatchNorm keeps its running statistics throughout, in the inner step as in the outer."""

    def __init__(self, student: Student) -> None:
        super().__init__()
        self.student = student.requires_grad_(False)
        self.names = [name for name, _ in student.named_parameters() if not name.startswith("retake.")]
        self.starts = list(map(student.get_parameter, self.names))
        self.changes = nn.ParameterList(map(torch.zeros_like, self.starts))
        self.units = nn.ParameterList(_unit(student, name) for name in self.names).requires_grad_(False)

    def weights(self, changes: Sequence[Tensor]) -> dict[str, Tensor]:
        parts = zip(self.names, self.starts, self.units, changes, strict=True)
        return {name: start.addcmul(unit, change) for name, start, unit, change in parts}

    def forward(self, changes: Sequence[Tensor], pixels: Tensor) -> Output:
        return functional_call(self.student, self.weights(changes), (pixels,))

    @torch.no_grad()
    def commit(self) -> Student:
        self.student.load_state_dict(self.weights(list(self.changes)), strict=False)
        return self.student.requires_grad_(True)


def _unit(student: Student, name: str) -> Tensor:
    weight = student.get_parameter(name).detach()
    if name.startswith("head_change."):  # it was just fitted to convergence
        return torch.tensor(0.0)
    if not name.startswith("backbone."):
        return torch.tensor(_HEAD_UNIT / (4 if weight.numel() > 10_000 else 1))
    module = student.get_submodule(name.rpartition(".")[0])
    if isinstance(module, nn.BatchNorm2d):
        return module.weight.detach().abs()
    if weight.ndim != 4:
        return weight.square().mean().sqrt().clamp(min=0.02)
    rows, columns = (weight.square().mean(dim=dims, keepdim=True).sqrt() for dims in ((1, 2, 3), (0, 2, 3)))
    return rows * columns / weight.square().mean().sqrt().clamp(min=1e-12)
