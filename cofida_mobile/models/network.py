"""What teacher and student share: pixels → features v → edited features u → logits."""

import copy
from typing import NamedTuple, Self

from torch import Tensor, nn

from ..description import Description
from .backbone import folded
from .encoder import Encoder


class Output(NamedTuple):
    v: Tensor  # N×d, the backbone's features
    u: Tensor  # N×d, after the edit
    logits: Tensor  # N×classes

    @property
    def edit(self) -> Tensor:
        return self.u - self.v

    def rows(self, which: Tensor | slice) -> Output:
        return Output(*(part[which] for part in self))


class Network(Encoder):
    def __init__(self, description: Description, pretrained: bool = False) -> None:
        architecture = description.architecture
        super().__init__(architecture.backbone, description.preprocessing, pretrained, whole=architecture.imported)
        self._description = description
        if architecture.reparameterised:
            self.backbone = folded(self.backbone)
        hidden, classes = architecture.hidden, len(description.task.classes)
        self.classifier = (
            nn.Sequential(nn.Linear(self.width, classes))
            if architecture.imported
            else nn.Sequential(
                nn.Linear(self.width, hidden), nn.GELU(), nn.LayerNorm(hidden), nn.Linear(hidden, classes)
            )
        )

    @property
    def description(self) -> Description:
        return self._description

    def described_as(self, description: Description) -> Self:
        """The same weights, not copied, under another description. This network keeps its own."""
        twin = copy.copy(self)
        twin._description, twin._modules = description, dict(self._modules)
        return twin

    def changed(self, **fields: object) -> Self:
        return self.described_as(self.description.changed(**fields))

    def classify(self, v: Tensor, u: Tensor) -> Output:
        return Output(v, u, self.classifier(u).float())

    def calibrated_logits(self, logits: Tensor) -> Tensor:
        calibration = self.description.calibration
        return calibration.scale * logits + logits.new_tensor(calibration.bias)

    def calibrated(self, logits: Tensor) -> Tensor:
        return self.calibrated_logits(logits).softmax(dim=-1)
